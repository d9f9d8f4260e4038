"""Names on the cluster. Each starts with its submission, for the dashboard, and holds its store's id."""

import re
from dataclasses import dataclass

from tiltyard.submissions.ids import service_name

NAMESPACE = "tiltyard"
CONFIGURED_API = "tiltyard"  # The application in serve_apps/config.yaml, which cannot know a store's id.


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
    def api(self) -> str:
        return f"{self.store}.api"

    @property
    def mailbox(self) -> str:
        return f"{self.store}.mailbox"

    def application(self, submission_id: str) -> str:
        """A submission's Serve application. The names of its jobs and actors start with this too."""
        return f"{service_name(submission_id)}.{self.store}"

    def job(self, submission_id: str, stage: str, attempt: int) -> str:
        return f"{self.application(submission_id)}.{stage}-{attempt}"

    @property
    def gateway_route(self) -> str:
        """The gateway's route, which is the store's own because Serve may have other tenants."""
        return f"/{self.store}"

    def chat_path(self, submission_id: str) -> str:
        return f"{self.gateway_route}/models/{submission_id}/chat"

    def has(self, name: str) -> bool:
        """Whether a name on the cluster is one of this store's."""
        return self.store in name.split(".")[:2]

    def owner_of(self, name: str) -> str | None:
        """The application that a name starts with, if it has the form of one of this store's."""
        # Ray's own actors for a job or a replica have a prefix before the name, and are not ours to end.
        found = re.match(rf"[a-z0-9-]+\.{re.escape(self.store)}(?=\.|$)", name)
        return found[0] if found else None
