"""The node tracker's messages against the descriptors inside Hadoop's server jars."""

from hadoop import JARS

from e2e.test_protos import PROTO, hadoops_facts, our_facts

CLASSES = [
    f"org.apache.hadoop.yarn.proto.{name}"
    for name in ["YarnServerCommonProtos", "YarnServerCommonServiceProtos"]
]


def test_every_field_has_hadoops_number_type_label_and_default(shell, tmp_path):
    theirs = hadoops_facts(shell, tmp_path, JARS, CLASSES)
    ours = our_facts(shell, tmp_path, [PROTO / "tracker.proto"])
    assert len(ours) > 30
    assert {key: theirs.get(key) for key in ours} == ours
