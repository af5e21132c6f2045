"""`tf.compat.v1.logging`: the methods of `tf.get_logger()`."""

from logging import DEBUG, ERROR, FATAL, INFO, WARN

from tf2jax_ctrl._compat.logs import flush, log_every_n, log_first_n, log_if
from tf2jax_ctrl._compat.logs import get_logger as _get_logger

_logger = _get_logger()
debug, info, warning, error, fatal = (
    _logger.debug,
    _logger.info,
    _logger.warning,
    _logger.error,
    _logger.fatal,
)
log, warn = _logger.log, warning
get_verbosity, set_verbosity = _logger.getEffectiveLevel, _logger.setLevel

vlog = log
TaskLevelStatusMessage = error

__all__ = [
    "DEBUG",
    "ERROR",
    "FATAL",
    "INFO",
    "TaskLevelStatusMessage",
    "WARN",
    "debug",
    "error",
    "fatal",
    "flush",
    "get_verbosity",
    "info",
    "log",
    "log_every_n",
    "log_first_n",
    "log_if",
    "set_verbosity",
    "vlog",
    "warn",
    "warning",
]
