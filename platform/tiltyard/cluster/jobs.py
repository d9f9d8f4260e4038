"""Ray Jobs: the driver's side, and the job's."""

import logging
import shlex
import sys
import traceback
from collections.abc import Callable
from typing import Any

import ray
from ray.job_submission import JobStatus, JobSubmissionClient

from tiltyard.cluster.connection import Cluster
from tiltyard.cluster.faults import as_fault
from tiltyard.cluster.mailbox import CALL_SECONDS, find_mailbox, open_mailbox
from tiltyard.cluster.names import NAMESPACE, Names
from tiltyard.cluster.output import StageOutput
from tiltyard.errors import Fault
from tiltyard.progress import Log


class Jobs:
    def __init__(self, cluster: Cluster, names: Names) -> None:
        self._address = cluster.address
        self._client = JobSubmissionClient(cluster.dashboard_url)
        self._mailbox_name = names.mailbox

    def exists(self, name: str) -> bool:
        return self._details(name) is not None

    def submit(self, name: str, module: str, spec: Any, submission_id: str) -> None:
        ray.get(open_mailbox(self._mailbox_name).post.remote(name, spec), timeout=CALL_SECONDS)
        entrypoint = shlex.join([sys.executable, "-m", module, name, self._mailbox_name, self._address])
        self._client.submit_job(
            entrypoint=entrypoint, submission_id=name, metadata={"submission": submission_id}
        )

    def poll(self, name: str, log: Log) -> StageOutput | None:
        """Logs the job's new lines. Returns its output once it has ended, and so holds nothing."""
        job = self._details(name)
        lines, output = ray.get(open_mailbox(self._mailbox_name).collect.remote(name), timeout=CALL_SECONDS)
        for line in lines:
            log(line)
        if not job.status.is_terminal():
            return None
        return output or StageOutput(fault=_ended_early(job))

    def output(self, name: str) -> str:
        return str(self._client.get_job_logs(name))

    def running(self) -> list[str]:
        jobs = self._client.list_jobs()
        return [job.submission_id for job in jobs if job.submission_id and not job.status.is_terminal()]

    def stop_all(self, owner: str) -> list[str]:
        """Asks the owner's jobs to stop, and returns those that have not ended yet."""
        running = [name for name in self.running() if name.startswith(f"{owner}.")]
        for name in running:
            self._client.stop_job(name)
        if not running and (mailbox := find_mailbox(self._mailbox_name)):
            ray.get(mailbox.forget.remote(f"{owner}."), timeout=CALL_SECONDS)
        return running

    def close(self) -> None:
        if mailbox := find_mailbox(self._mailbox_name):
            ray.kill(mailbox)

    def _details(self, name: str) -> Any:
        try:
            return self._client.get_job_info(name)
        except RuntimeError as error:
            if "status code 404" in str(error):
                return None
            raise


def _ended_early(job: Any) -> Fault:
    if job.status == JobStatus.STOPPED:
        return Fault(f"The Ray Job {job.submission_id} was stopped from outside.")
    last_line = (job.message or "no message").strip().splitlines()[-1]
    # Status 1 is Python's own: the job could not even start. Anything else is a signal or a lost node.
    return Fault(
        f"The Ray Job {job.submission_id} ended early: {last_line}", transient=job.driver_exit_code != 1
    )


def work(task: Callable[[Any, str, Log], StageOutput]) -> None:
    """The job's side: takes its spec, runs the task and hands back the output."""
    name, mailbox_name, address = sys.argv[1:]
    ray.init(address, namespace=NAMESPACE, logging_level=logging.WARNING)
    mailbox = open_mailbox(mailbox_name)

    def log(line: str) -> None:
        print(line, flush=True)
        ray.get(mailbox.log.remote(name, line))

    try:
        spec = ray.get(mailbox.take.remote(name))
        if spec is None:
            raise Fault("The job's spec was lost with the actor that held it.", transient=True)
        output = task(spec, name, log)
    except Exception as error:
        traceback.print_exc()
        output = StageOutput(fault=as_fault(error))
    ray.get(mailbox.report.remote(name, output))
    sys.exit(1 if output.fault else 0)
