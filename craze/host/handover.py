"""Going on in a renamed folder with an agent that cannot leave the folder that it began in."""

from craze.agents.interface import Handover
from craze.agents.provider import Provider
from craze.client.fork_prompt import brief_after_move
from craze.store.earlier_runs import EarlierRuns
from craze.store.index_rules import IndexRow
from craze.system.redaction import Redactor
from protocol.transcript.model import SessionModel


def handover_for(
    row: IndexRow | None, provider: Provider, earlier: EarlierRuns, redactor: Redactor
) -> Handover | None:
    if not (row and row.moved_from and provider.keeps_directory):
        return None
    model = SessionModel()
    for seq, event in enumerate(earlier.history()[0].events(redactor.within), 1):
        model.fold(seq, event)
    return Handover(row.session_id, brief_after_move(model.main.entries[:], row.moved_from))
