"""Writes a trace for people to read: redacted, with secrets concealed, and with each file stored once beside it."""

import json
from collections.abc import Iterable, Mapping
from typing import Any

from agenteval.core.jsondata import map_texts, to_text
from agenteval.core.trace.attachments import Attachment, may_hold_attachments, with_attachments_replaced
from agenteval.core.trace.files import FileReference, is_text, marker_for, reference_to
from agenteval.core.trace.records import TraceFile, to_jsonl
from agenteval.core.trace.secrets import Secrets
from agenteval.core.trace.steps import Record
from agenteval.suite.redaction import Redactor, with_hidden_data
from agenteval.versions.store.runs import RunFolder

# While a record is redacted, a file's digest stands for it in private-use characters, which patterns leave alone.
_UNMATCHED = str.maketrans("0123456789abcdef", "".join(map(chr, range(0xE000, 0xE010))))
_SAMPLE_LENGTH = 2000  # characters of a file's base64


class PublicTraceFile(TraceFile):
    """A trace's file in the run's folder. The steps that checks see are not changed."""

    def __init__(
        self, path: str, folder: RunFolder, secrets: Secrets, redactor: Redactor, task_files: Mapping[str, bytes]
    ) -> None:
        """`task_files` has the content of each file that the task gives, by its digest."""
        super().__init__(path)
        self._folder = folder
        self._secrets = secrets
        self._redactor = redactor
        self._task_files = task_files
        self._task_file_names: dict[str, str] = {}  # by digest; most APIs send a picture without its name

    def append(self, lines: bytes) -> None:
        has_files = may_hold_attachments(lines)
        if has_files or self._redactor or self._secrets.may_be_in(lines):
            records = map(json.loads, lines.splitlines())
            lines = to_jsonl(map(self._with_files_stored if has_files else self._hidden, records))
        super().append(lines)

    def _hidden(self, record: Record) -> Record:
        return with_hidden_data(record, self._hidden_data)

    def _hidden_data(self, value: Any) -> Any:
        return self._secrets.conceal_in_data(self._redactor.data(value) if self._redactor else value)

    def _with_files_stored(self, record: Record) -> Record:
        """The hidden record, with a marker for each file. A file is not stored if a rule hides its field."""
        found: dict[str, Attachment] = {}

        def set_aside(attachment: Attachment) -> str:
            if self._is_hidden_whole(attachment):
                return "[redacted]"
            placeholder = attachment.reference["digest"].translate(_UNMATCHED)
            found.setdefault(placeholder, attachment)
            return placeholder

        files = list(self._given_files(record.pop("files", ())))
        record = self._hidden(with_attachments_replaced(record, set_aside))
        remaining, markers = to_text(record) if found else "", {}
        for placeholder, attachment in found.items():
            if placeholder in remaining:
                files.append(self._stored(attachment.reference, attachment.content))
                markers[placeholder] = marker_for(files[-1]["digest"])

        def with_markers(text: str) -> str:
            for placeholder, marker in markers.items():
                text = text.replace(placeholder, marker)
            return text

        return map_texts(with_markers, record) | {"files": files} if files else record

    def _is_hidden_whole(self, attachment: Attachment) -> bool:
        """Whether a rule is meant for files as such. A pattern that matches a little of the base64 by chance is not."""
        sample = attachment.encoded[:_SAMPLE_LENGTH]
        return self._redactor.hides_field("files") or len(self._redactor.text(sample)) < len(sample) / 2

    def _given_files(self, references: Iterable[FileReference]) -> Iterable[FileReference]:
        for reference in () if self._redactor.hides_field("files") else references:
            self._task_file_names[reference["digest"]] = reference["name"]
            content = self._task_files.get(reference["digest"])
            yield reference if content is None else self._stored(reference, content)

    def _stored(self, reference: FileReference, content: bytes) -> FileReference:
        """Stores the file, redacted if it is text. The reference that it gives is to what was stored."""
        name = self._task_file_names.get(reference["digest"], reference["name"])
        if is_text(reference["media_type"]):
            content = self._hidden_text(content)
            reference = reference_to(name, reference["media_type"], content)
        reference = reference.copy()
        reference["name"] = self._hidden_data(name)
        self._folder.store_file(reference, content)
        return reference

    def _hidden_text(self, content: bytes) -> bytes:
        if self._redactor and b"\0" in content:  # no rule would match in such an encoding, as UTF-16 is
            return b"[redacted]"
        hidden: str = self._hidden_data(content.decode("utf-8-sig", "replace"))
        is_unchanged = hidden == content.decode("utf-8-sig", "replace")
        return content if is_unchanged else hidden.encode(errors="replace")
