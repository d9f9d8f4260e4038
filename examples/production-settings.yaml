# For cluster.yaml. No GPU node is up when a submission is checked, so these say what will come.
gpus: 4
gpus_per_node: 1
gpu_type: L40S
# gpu_price: what you pay for one of them for an hour. Without it, there is no cost in the verdict.

# The default judge never says ship. Give a strong one, with its key in TILTYARD_JUDGE_KEY on the head.
# judge_url: https://llm.example.com/v1
# judge_model: big-model
# Or let the workers serve an open one, once the contestants have retired.
# judge_model: my-org/open-chat-model
# judge_by_rubric: true

dashboard_url: http://localhost:8265 # Where `ray dashboard cluster.yaml` puts it.
