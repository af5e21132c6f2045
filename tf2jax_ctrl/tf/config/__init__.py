"""`tf.config`."""

from tf2jax_ctrl._compat.config import (
    LogicalDevice,
    LogicalDeviceConfiguration,
    PhysicalDevice,
    get_logical_device_configuration,
    get_soft_device_placement,
    get_visible_devices,
    list_logical_devices,
    list_physical_devices,
    set_logical_device_configuration,
    set_soft_device_placement,
    set_visible_devices,
)
from tf2jax_ctrl._library.distribute.clusters import connect_to_cluster as experimental_connect_to_cluster
from tf2jax_ctrl._program.function.modes import functions_run_eagerly, run_functions_eagerly
from tf2jax_ctrl._program.function.modes import functions_run_eagerly as experimental_functions_run_eagerly
from tf2jax_ctrl._program.function.modes import run_functions_eagerly as experimental_run_functions_eagerly
from tf2jax_ctrl.tf.config import experimental, optimizer, threading

__all__ = [
    "experimental_connect_to_cluster",
    "LogicalDevice",
    "LogicalDeviceConfiguration",
    "PhysicalDevice",
    "experimental",
    "experimental_functions_run_eagerly",
    "experimental_run_functions_eagerly",
    "functions_run_eagerly",
    "get_logical_device_configuration",
    "get_soft_device_placement",
    "get_visible_devices",
    "list_logical_devices",
    "list_physical_devices",
    "optimizer",
    "run_functions_eagerly",
    "set_logical_device_configuration",
    "set_soft_device_placement",
    "set_visible_devices",
    "threading",
]
