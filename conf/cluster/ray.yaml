# @package hydra.launcher
ray:
  init:
    address: auto  # join the cluster that RAY_ADDRESS or `ray start` names; never start one
    object_store_memory: null  # the launcher's default is refused on joining
    log_to_driver: false
    logging_level: error
  remote:
    num_cpus: null  # default: the run's threads
    num_gpus: null  # default: 1 where the cluster has cards
    max_calls: 1    # a process a run
    max_retries: 100  # pre-emptions; a run that dies without progress gives up by itself
