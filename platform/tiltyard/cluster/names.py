"""Names on the cluster. Each starts with its submission, for the dashboard, and holds its store's id."""

from dataclasses import dataclass

from tiltyard.submissions.ids import service_name

NAMESPACE = "tiltyard"


@dataclass(frozen=True)
class Names:
    store_id: str

    @property
    def store(self) -> str:
        return f"tiltyard-{self.store_id}"

    @property
    def gateway(self) -> str:
        return f"{self.store}.gateway"

    @property
    def mailbox(self) -> str:
        return f"{self.store}.mailbox"

    def application(self, submission_id: str) -> str:
        """Also the start of the name of everything else that the submission has on the cluster."""
        return f"{service_name(submission_id)}.{self.store}"

    def job(self, submission_id: str, stage: str, attempt: int) -> str:
        return f"{self.application(submission_id)}.{stage}-{attempt}"
