"""The options that all our Serve deployments share."""

DEPLOYMENT_OPTIONS: dict[str, object] = {
    # Past this, Serve queues without bound: that would cap a sweep's throughput in silence, and hold a
    # request that `chat_queue_limit` is to refuse. Its default is 5.
    "max_ongoing_requests": 16_384,
    "graceful_shutdown_wait_loop_s": 0.2,
    "health_check_period_s": 2,
    "logging_config": {"enable_access_log": False},
}
