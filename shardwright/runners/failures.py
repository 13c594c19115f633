"""Turns a failure of Beam or of a process into an error that a user can act on."""

import re

from shardwright import errors
from shardwright.errors import OutOfMemoryError, ShardwrightError

# Beam appends the name of the failed step to an exception's message.
_STEP_SUFFIX = " [while running '"
_OUR_ERROR_IN_TRACEBACK = re.compile(
    r"^(?:\w*Error: )*shardwright\.errors\.(?P<class_name>\w+): (?P<message>.*?)"
    rf"(?:{re.escape(_STEP_SUFFIX)}|\n\n|\n?\Z)",
    re.MULTILINE | re.DOTALL,
)
_MAX_MESSAGE_LENGTH = 4000
_STEP_NOTE = re.compile(r"\s*^\[while running '.*'\]\Z", re.MULTILINE)


def name_step(error: BaseException, label: str) -> None:
    """Note where an error arose. It then passes through the steps that feed that one, which add nothing."""
    if not any(map(_STEP_NOTE.match, getattr(error, "__notes__", ()))):
        error.add_note(f"[while running '{label}']")


def error_from_exception(exception: BaseException) -> ShardwrightError:
    """Our own error, if Beam has passed one on or wrapped it. Otherwise a general one."""
    if isinstance(exception, ShardwrightError):
        message, _, _ = str(exception).partition(_STEP_SUFFIX)
        return _named_error(type(exception).__name__, message)
    if isinstance(exception, MemoryError):
        return error_from_traceback("MemoryError")
    return error_from_traceback(str(exception).strip() or type(exception).__name__)


def error_from_traceback(text: str) -> ShardwrightError:
    """The same for text, which is all that Beam passes on of an exception in another process."""
    text = _STEP_NOTE.sub("", text.strip())
    if matches := _OUR_ERROR_IN_TRACEBACK.findall(text):
        class_name, message = matches[-1]
        return _named_error(class_name, message)
    _, _, last_line = text.rpartition("\n")
    if "MemoryError" in last_line:
        return OutOfMemoryError(
            "the pipeline ran out of memory. Nothing was published. Give it more, or use fewer --workers."
        )
    return ShardwrightError(
        f"the pipeline failed: {last_line[:_MAX_MESSAGE_LENGTH]}\nAdd --verbose to see Beam's log."
    )


def _named_error(class_name: str, message: str) -> ShardwrightError:
    error_class = getattr(errors, class_name, ShardwrightError)
    if not issubclass(error_class, ShardwrightError):
        error_class = ShardwrightError
    return error_class(message[:_MAX_MESSAGE_LENGTH])


def describe_exit(status: int) -> str:
    """A process's exit status, as `subprocess` gives it, in words."""
    if status < 0:
        return f"was killed by signal {-status}"
    return f"ended with status {status}"


def lost_process_error(what_happened: str) -> ShardwrightError:
    return ShardwrightError(
        f"{what_happened}. Nothing was published. Run the same command again, which reuses finished "
        "work; if memory ran out, use fewer --workers."
    )
