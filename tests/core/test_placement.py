"""What a tensor says of its device."""


def test_a_value_is_on_the_listed_device_and_tf_device_takes_its_name(tf):
    for value in (tf.ones(2), tf.Variable(1.0)):
        with tf.device(value.device):
            assert (value + 1).device.endswith(tf.config.list_logical_devices()[0].name)
