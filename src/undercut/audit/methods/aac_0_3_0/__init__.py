"""Method aac-0.3.0, computed as published, weaknesses included."""

from undercut.audit.methods.record import Method

METHOD = Method(
    "aac-0.3.0",
    (
        "For each pair of rivals, six indices of parallel and responsive pricing are weighted into a "
        "risk score. A certificate needs every score below 0.30 and no high or critical flag.",
        "This method is computed as it was published. Its score is not calibrated: sellers who price "
        "independently, but at the same times or on the same costs, can exceed it. The default method "
        "allows for that.",
    ),
    calibrated=False,
)
judge = METHOD.judge
