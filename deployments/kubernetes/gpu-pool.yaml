# The base job template that `netbrew deploy --kubernetes IMAGE` gives the pool netbrew-gpu.
job_configuration:
  command: python -m prefect.engine
  name: "{{ name }}"
  env: "{{ env }}"
  labels: "{{ labels }}"
  namespace: "{{ namespace }}"
  pod_watch_timeout_seconds: "{{ pod_watch_timeout_seconds }}"
  stream_output: false
  job_manifest:
    apiVersion: batch/v1
    kind: Job
    metadata:
      generateName: "{{ name }}-"
      namespace: "{{ namespace }}"
      labels: "{{ labels }}"
    spec:
      backoffLimit: 0  # netbrew starts a dead run again itself, from its checkpoint
      ttlSecondsAfterFinished: 3600
      template:
        spec:
          # Prefect's worker insists on these two here, though a pod has no such fields.
          parallelism: 1
          completions: 1
          restartPolicy: Never
          automountServiceAccountToken: false
          tolerations:
            - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
          containers:
            - name: prefect-job
              image: "{{ image }}"
              args: [python, -m, prefect.engine]
              env: "{{ env }}"
              envFrom:
                - secretRef:
                    name: "{{ secret }}"
              resources:
                requests:
                  cpu: "{{ cpu }}"
                  memory: "{{ memory }}"
                  nvidia.com/gpu: "1"
                limits:
                  nvidia.com/gpu: "1"
variables:
  type: object
  properties:
    image: {type: string, description: An image built from deployments/Dockerfile with the gpu extra.}
    namespace: {type: string, default: netbrew}
    secret: {type: string, default: netbrew, description: The secret that holds the NETBREW_* and AWS_* variables.}
    cpu: {type: string, default: "2"}
    memory: {type: string, default: 8Gi}
    pod_watch_timeout_seconds: {type: integer, default: 900, description: How long a pod may take to start.}
    name: {type: string}
    env: {type: object}
    labels: {type: object}
