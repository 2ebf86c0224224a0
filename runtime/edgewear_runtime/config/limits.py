"""How much the service takes in and keeps."""

from edgewear_runtime.config.kinds import Count, Positive, Table


class Limits(Table):
    machines: Count = 1000
    tools: Count = 500  # on one machine
    frame_mb: Positive = 32
    pass_s: Positive = 3600
    pass_mb: Positive = 320  # of samples held for one pass
    wait_s: Positive = 5  # for the samples of a pass, once the stream has stopped advancing
    history_s: Positive = 1  # of samples that each machine keeps for late events, at least
    history_mb: Positive = 12  # shared out between the machines, where that gives each more
    inbox_mb: Positive = 12  # of messages not yet processed, and an eighth more for each machine
    outbox_mb: Positive = 64  # of estimates that the broker has not yet acknowledged
    silent_s: Positive = 30
    event_id_days: Positive = 7
    redo_passes: Count = 500  # how far back a replacement, a measurement or an undo can reach
    lives_mb: Positive = 256  # of past lives, kept for `history` and `retrain`
