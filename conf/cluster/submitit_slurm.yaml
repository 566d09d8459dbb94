# @package hydra.launcher
gpus_per_node: 1  # GPUs for each run; null on a CPU partition.
cpus_per_task: null  # CPUs for each run. Default: its threads, and at least 4.
mem_gb: 16  # Memory for each run, in GB.
timeout_min: 240  # A job's time limit, in minutes.
max_num_timeout: 20  # How often a job that reaches the limit is requeued, to go on from its checkpoint.
additional_parameters: {requeue: true}
