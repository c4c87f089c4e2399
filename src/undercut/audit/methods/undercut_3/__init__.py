"""Method undercut-3: does one firm raise its price because another just did, how often, and since when?"""

from undercut.audit.methods.record import LEVEL_TESTS, Method

METHOD = Method(
    "undercut-3",
    (
        "For each two firms that meet, the audit counts how often one raised its price just after the "
        "other did, over all their products and places. It does the same at the same times of other "
        "weeks. That second count is called chance: it takes in shared opening hours, weekly habits and "
        "coincidence. A move made in many outlets at once counts about once.",
        "There are three other views. One measures how much of a firm's rises, by size, the other matched. "
        "One looks for a formula on rivals' prices that reproduces a firm's own. One looks for repeated "
        "answers: rises that keep coming at one delay, or going to one distance from the rival's price. A "
        "pair is cleared only if every view rules out that most rises are followed within the delay that is "
        "stated for it, or if supplied costs account for it. Firms that surely make most of their rises "
        "together get no certificate, even on a timetable. The one that moves first can still be cleared of "
        "following the other.",
        "Following is a finding if it comes within five minutes, copies most rises, or favours rises over "
        "cuts, and if something speaks against a common cause: the speed of the answers, supplied costs, or "
        "other firms that did not move. A pair is said to follow if any view shows strong following, but "
        "there is no finding. Its share of rises answered can then be small. Following that is partial in "
        "every view is called responsive, and is normal in competition.",
        LEVEL_TESTS,
    ),
    calibrated=True,
    judges_firms=True,
    reads=("deflator", "taxes", "vendors"),
)
