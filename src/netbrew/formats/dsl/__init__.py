"""Nets in netbrew's own language, `netbrew.dsl`: a Python file, or the JSON that one becomes."""
