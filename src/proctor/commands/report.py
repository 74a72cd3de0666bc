"""`proctor report` and `proctor view`. They read runs, and never change one."""

from collections.abc import Iterator, Sequence
from functools import partial

from proctor.commands.options import Report, View
from proctor.core.errors import ProctorError, UsageError
from proctor.report.card import card_markdown, card_of
from proctor.report.console import complain, say
from proctor.report.display import draw, width
from proctor.report.finder import Finder
from proctor.report.leaderboard import Board, Found, leaderboard, markdown, withhold_reasons
from proctor.report.output import save, save_json
from proctor.report.sheets import as_json, attempts_csv, runs_csv
from proctor.report.tables import wrapped_table


def report(settings: Report) -> int:
    if settings.with_replies and (settings.no_transcripts or not settings.attempts_csv):
        raise UsageError(
            "--with-replies needs --attempts-csv, and cannot go with --no-transcripts."
        )
    found = Finder(settings).find()
    _warn(found)
    if not (found.boards or found.wrapped):
        raise ProctorError(f"There is no run to report in or below {settings.root}.")
    if settings.no_transcripts:
        withhold_reasons(found.boards)
    for board in found.boards:
        draw(leaderboard(board, width()))
        say(f"\n{board.caveat}\n" if board.caveat else "")
        for entry in (entry for entry in board.entries if entry.notes):
            say(board.full_name(entry), *(f"  {note}" for note in entry.notes), "")
    if found.wrapped:
        draw(wrapped_table(found.wrapped))
    for path, writer in (
        (settings.csv, runs_csv),
        (settings.attempts_csv, partial(attempts_csv, with_replies=settings.with_replies)),
        (settings.markdown, markdown),
        (settings.card, lambda boards: card_markdown(card_of(boards))),
        (settings.html, partial(_page, details=not settings.no_transcripts)),
    ):
        if path:
            save(path, writer(found.boards))
    wrapped = {"wrapped": [one.as_json() for one in found.wrapped]} if found.wrapped else {}
    save_json(settings.json_output, lambda: as_json(found.boards) | wrapped)
    return int(bool(found.problems))


def view(settings: View) -> int:
    from proctor.report.page.server import Viewer

    finder = Finder(settings)
    _warn(finder.find())
    with Viewer(finder.find, settings.root, settings.port) as viewer:
        say(f"Showing {settings.root} at {viewer.url} until Ctrl-C.")
        viewer.serve_forever()
    return 0


def _page(boards: Sequence[Board], details: bool) -> Iterator[bytes]:
    from proctor.report.page.build import static_page  # A table need not wait for Jinja.

    return static_page(boards, details=details)


def _warn(found: Found) -> None:
    for problem in found.problems:
        complain(problem)
    if found.hint:
        say(found.hint, "")
