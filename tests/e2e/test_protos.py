"""Our `.proto` files against the descriptors inside Hadoop's own client jar."""

import sys
from pathlib import Path

import pyspark
from google.protobuf.descriptor_pb2 import FileDescriptorProto, FileDescriptorSet

from harness import REPO

PROTO = REPO / "crates/yarn/proto"
CLIENT_CLASSES = [
    "org.apache.hadoop.ipc.protobuf.IpcConnectionContextProtos",
    "org.apache.hadoop.ipc.protobuf.ProtobufRpcEngine2Protos",
    "org.apache.hadoop.ipc.protobuf.RpcHeaderProtos",
    "org.apache.hadoop.security.proto.SecurityProtos",
    "org.apache.hadoop.yarn.proto.YarnProtos",
    "org.apache.hadoop.yarn.proto.YarnSecurityTokenProtos",
    "org.apache.hadoop.yarn.proto.YarnServiceProtos",
]


def plain(type_name):
    return type_name.rpartition(".")[2].removesuffix("Proto")


def facts_of(files):
    """Each field's type, label and default by message and number, and each enum value's name."""
    facts = {}

    def visit(messages, enums, scope):
        for enum in enums:
            facts.update({(scope + plain(enum.name), it.number): it.name for it in enum.value})
        for message in messages:
            name = scope + plain(message.name)
            for field in message.field:
                shape = (field.type, plain(field.type_name), field.label, field.default_value)
                facts[name, field.number] = shape
            visit(message.nested_type, message.enum_type, name + ".")

    for file in files:
        visit(file.message_type, file.enum_type, "")
    return facts


def our_facts(shell, folder, files):
    compiled = folder / "ours.bin"
    shell.run(sys.executable, "-m", "grpc_tools.protoc", f"-I{PROTO}", f"-o{compiled}", *files)
    return facts_of(FileDescriptorSet.FromString(compiled.read_bytes()).file)


def hadoops_facts(shell, folder, class_path, classes):
    shell.run(
        "java", "-cp", class_path, Path(__file__).parent / "Descriptors.java", folder, *classes
    )
    return facts_of(FileDescriptorProto.FromString((folder / it).read_bytes()) for it in classes)


def test_every_field_has_hadoops_number_type_label_and_default(shell, tmp_path):
    jars = (Path(pyspark.__file__).parent / "jars").glob("hadoop-client-*.jar")
    theirs = hadoops_facts(shell, tmp_path, ":".join(map(str, jars)), CLIENT_CLASSES)
    # What only Hadoop's servers speak is not in the client jar; `make conformance` checks that.
    files = [file for file in PROTO.glob("*.proto") if file.name != "tracker.proto"]
    ours = our_facts(shell, tmp_path, files)
    assert len(ours) > 200
    assert {key: theirs.get(key) for key in ours} == ours
