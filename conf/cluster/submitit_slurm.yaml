# @package hydra.launcher
gpus_per_node: 1
cpus_per_task: null  # default: the run's threads, and at least 4
mem_gb: 16
timeout_min: 240
max_num_timeout: 20  # requeues; each goes on from the last checkpoint
additional_parameters: {requeue: true}
