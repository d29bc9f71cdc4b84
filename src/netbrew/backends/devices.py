"""Starting TensorFlow, and choosing what it computes on."""

import logging
import os
import re
import sys
from functools import cache
from tempfile import TemporaryFile

# TensorFlow's native code prints these whatever its log level. cuInit's error 303 says that there is no driver.
_NOISE = re.compile(
    rb"^.*(?:before absl::InitializeLog|oneDNN custom operations are on).*\n"
    rb"|^.*cuInit: UNKNOWN ERROR \(303\).*\n(?:=== Source Location Trace.*\n.*\n\n?)?",
    re.MULTILINE,
)


@cache
def start_tensorflow() -> None:
    """Import it and look for GPUs, passing on what it prints except for its greetings."""
    # It counts traces across models, and Keras traces each grouped convolution anew. Users can mend neither.
    logging.getLogger("tensorflow").addFilter(lambda record: "tf.function retracing" not in record.getMessage())
    sys.stderr.flush()
    with TemporaryFile() as printed, open(os.dup(2), "wb") as standard_error:
        os.dup2(printed.fileno(), 2)
        try:
            import tensorflow as tf

            tf.config.list_physical_devices("GPU")
            # TensorFloat-32 keeps 10 bits of each factor, and so would not give Caffe's numbers on a GPU.
            tf.config.experimental.enable_tensor_float_32_execution(False)
        finally:
            os.dup2(standard_error.fileno(), 2)
            printed.seek(0)
            standard_error.write(_NOISE.sub(b"", printed.read()))


def training_device() -> str:
    """Make training repeatable, and name the first GPU, on which TensorFlow places the work; or else `CPU`."""
    start_tensorflow()
    import tensorflow as tf

    tf.config.experimental.enable_op_determinism()
    gpus = tf.config.list_physical_devices("GPU")
    return str(tf.config.experimental.get_device_details(gpus[0]).get("device_name", "GPU")) if gpus else "CPU"
