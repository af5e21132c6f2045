"""`tf.compat.v1.logging`: the methods of `tf.get_logger()`."""

from logging import DEBUG, ERROR, FATAL, INFO, WARN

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

__all__ = [
    "DEBUG",
    "ERROR",
    "FATAL",
    "INFO",
    "WARN",
    "debug",
    "error",
    "fatal",
    "get_verbosity",
    "info",
    "log",
    "set_verbosity",
    "warn",
    "warning",
]
