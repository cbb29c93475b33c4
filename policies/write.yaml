# For agents that change code. They build and test it, so any program may run.
# The files are those of default.yaml. The network is what the agent's providers open.
version: 1
