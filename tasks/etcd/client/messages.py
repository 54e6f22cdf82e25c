"""The part of etcd's gRPC API that we use. Only field numbers reach the wire, not these names."""

from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

NOSPACE, CORRUPT = 1, 2
GET_ALARMS, DISARM = 0, 2

# Each field is "number name type"; `[]` before the type repeats it.
_MESSAGES = {
    "Nothing": "",
    "Header": "1 cluster_id uint64, 2 member_id uint64, 3 revision int64",
    "Status": "1 header Header, 2 version string, 3 db_bytes int64, 4 leader uint64, "
    "5 raft_index uint64, 6 raft_term uint64, 7 applied_index uint64, 8 errors []string, "
    "9 db_bytes_in_use int64, 10 is_learner bool, 12 quota_bytes int64",
    "Member": "1 id uint64, 2 name string, 4 client_urls []string, 5 is_learner bool",
    "Members": "2 members []Member",
    "Login": "1 name string, 2 password string",
    "Token": "2 token string",
    "Revision": "1 revision int64",
    "Hash": "1 header Header, 2 hash uint32, 3 compact_revision int64",
    "Read": "1 key bytes, 9 count_only bool",
    "Compaction": "1 revision int64, 2 physical bool",
    "Put": "1 key bytes, 2 value bytes",
    "Operation": "2 put Put",
    "Transaction": "3 otherwise []Operation",
    "AlarmChange": "1 action int32, 2 member_id uint64, 3 alarm int32",
    "Alarm": "1 member_id uint64, 2 alarm int32",
    "Alarms": "2 alarms []Alarm",
    "Successor": "1 member_id uint64",
    "Chunk": "3 blob bytes",
}
_METHODS = {
    "Auth/Authenticate": ("Login", "Token"),
    "Cluster/MemberList": ("Nothing", "Members"),
    "KV/Compact": ("Compaction", "Nothing"),
    "KV/Put": ("Put", "Nothing"),  # only the demo and the tests write keys
    "KV/Range": ("Read", "Nothing"),
    "KV/Txn": ("Transaction", "Nothing"),
    "Maintenance/Alarm": ("AlarmChange", "Alarms"),
    "Maintenance/Defragment": ("Nothing", "Nothing"),
    "Maintenance/HashKV": ("Revision", "Hash"),
    "Maintenance/MoveLeader": ("Successor", "Nothing"),
    "Maintenance/Snapshot": ("Nothing", "Chunk"),
    "Maintenance/Status": ("Nothing", "Status"),
}


def _build() -> dict[str, Any]:
    kinds = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="etcd.proto", syntax="proto3")
    for message, fields in _MESSAGES.items():
        described = file.message_type.add(name=message)
        for number, name, kind in (field.split() for field in fields.split(", ") if field):
            label = kinds.LABEL_REPEATED if kind.startswith("[]") else kinds.LABEL_OPTIONAL
            field = described.field.add(number=int(number), name=name, label=label)
            if (kind := kind.removeprefix("[]")) in _MESSAGES:
                field.type, field.type_name = kinds.TYPE_MESSAGE, f".{kind}"
            else:
                field.type = getattr(kinds, f"TYPE_{kind.upper()}")
    built = descriptor_pool.DescriptorPool().AddSerializedFile(file.SerializeToString())
    return {n: message_factory.GetMessageClass(m) for n, m in built.message_types_by_name.items()}


_CLASSES = _build()
METHODS = {name: (_CLASSES[asked], _CLASSES[told]) for name, (asked, told) in _METHODS.items()}
