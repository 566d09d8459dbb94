# @package hydra.launcher
ray:
  init:
    address: auto  # The cluster to join. auto: the one that RAY_ADDRESS names, or that `ray start` began.
    # The launcher's default is refused on joining.
    object_store_memory: null
    log_to_driver: false
    logging_level: error
  remote:
    num_cpus: null  # CPUs for each run. Default: its threads, or as many as a GPU node has if that is fewer.
    num_gpus: null  # GPUs for each run. Default: 1 if any node has one, else 0.
    # A process for each run.
    max_calls: 1
    max_retries: 100  # How often a pre-empted run starts again.
