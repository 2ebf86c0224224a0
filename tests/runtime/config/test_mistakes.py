import pytest

from edgewear.errors import InputError
from edgewear_runtime.config import load_config

POCKET = "[machines.m.tools.7]\n"


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("[machine.m]", "unknown key `machine`: did you mean `machines`?"),
        (POCKET + "planned_part = 4", "`machines.m.tools.7.planned_part`: did you mean `planned_parts`?"),
        (POCKET + 'planned_parts = "400"', "`machines.m.tools.7.planned_parts` must be a whole number"),
        ("[machines.m.values.cuting]", "unknown key `machines.m.values.cuting`: did you mean `cutting`?"),
        (
            "[machines.m.tags]\nexecution = {when = 3}",
            "`machines.m.tags.execution.when` must be a list in [ ]",
        ),
        ('[machines.m.passes]\nby = "gates"', "is 'gates', but must be one of events, gate, level"),
        ('[machines.m.passes]\nby = "gate"', "`machines.m.passes`: passes by gate need its `channel`"),
        ('[mtconnect]\nurl = "http://a:1"', "as a table of its own, under [[mtconnect]]"),
        ("[[mtconnect]]\nport = 5000", "unknown key `mtconnect.port`: there are url, ca_file"),
        ("[[mtconnect]]", "`mtconnect` needs its `url`"),
        ("risk = 10", "`risk` must be a number, at most 0.5"),
        ("http = 8080", "`http` must be a table"),
    ],
)
def test_a_mistake_is_named_by_its_full_key(tmp_path, text, said):
    (tmp_path / "plant.toml").write_text(text)
    with pytest.raises(InputError) as caught:
        load_config(tmp_path / "plant.toml")
    assert said in str(caught.value) and "$" not in str(caught.value)
