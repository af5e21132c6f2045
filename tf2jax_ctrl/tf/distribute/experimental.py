"""`tf.distribute.experimental`."""

from tf2jax_ctrl._library.distribute.strategies import (
    CentralStorageStrategy,
    CommunicationImplementation,
    CommunicationOptions,
    ParameterServerStrategy,
    TPUStrategy,
)
from tf2jax_ctrl._library.distribute.strategies import CommunicationImplementation as CollectiveCommunication
from tf2jax_ctrl._library.distribute.strategies import (
    OlderMultiWorkerMirroredStrategy as MultiWorkerMirroredStrategy,
)
from tf2jax_ctrl._library.distribute.strategy import ValueContext

__all__ = [
    "CentralStorageStrategy",
    "CollectiveCommunication",
    "CommunicationImplementation",
    "CommunicationOptions",
    "MultiWorkerMirroredStrategy",
    "ParameterServerStrategy",
    "TPUStrategy",
    "ValueContext",
]
