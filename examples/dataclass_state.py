"""A dataclass as the state of a compiled loop: a ball falls until it lands."""

from tf2jax_ctrl import pytree_dataclass, tf


@pytree_dataclass
class Ball:
    height: tf.Tensor
    speed: tf.Tensor
    dt: float = 0.001


@tf.function
def land(ball):
    while ball.height > 0:
        ball = ball.replace(height=ball.height - ball.speed * ball.dt, speed=ball.speed + 9.81 * ball.dt)
    return ball


print("carried:", Ball.carried_fields(), "static:", Ball.static_fields())
for height in (5.0, 20.0):
    speed = float(land(Ball(tf.constant(height), tf.constant(0.0))).speed)
    print(f"from {height} m it lands at {speed:.1f} m/s")
    assert abs(speed - (2 * 9.81 * height) ** 0.5) < 0.05
