"""Run in the real client's own environment. Usage: python chai_client.py URL (life MODEL | read ID)"""

import json
import sys
from contextlib import redirect_stdout

import chai_guanaco as chai
from chai_guanaco import chat, feedback, submit, utils

url, task, subject = sys.argv[1:]
utils.BASE_URL = chat.BASE_URL = feedback.BASE_URL = url
chai.developer_login()  # It reads the key from standard input, as it later does "accept" and the messages.


def read(submission_id):
    opinions = chai.get_feedback(submission_id)
    return {
        "listed": chai.get_my_submissions(),
        "leaderboard": json.loads(chai.get_leaderboard(max_workers=1).to_json(orient="records")),
        "feedback": opinions.df.to_dict(orient="records"),
        "thumbs": [opinions.raw_data["thumbs_up"], opinions.raw_data["thumbs_down"]],
    }


def life(model):
    params = {"temperature": 1.0, "repetition_penalty": 1.1, "best_of": 2, "max_output_tokens": 8}
    submission = {"model_repo": model, "generation_params": params, "model_name": "from-chai"}
    submission_id = chai.ModelSubmitter(verbose=True).submit(submission)
    chai.SubmissionChatbot(submission_id).chat("leo", show_model_input=True)
    found = {"id": submission_id, **read(submission_id), "statuses": []}
    for change in (chai.deactivate_model, submit.teardown_model):
        change(submission_id)
        found["statuses"].append(submit.get_model_info(submission_id)["status"])
    return found


with redirect_stdout(sys.stderr):
    result = {"life": life, "read": read}[task](subject)
print("\n" + json.dumps(result))
