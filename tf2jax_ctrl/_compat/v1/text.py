"""The ops on strings, records and files, with the parameters that they had in TensorFlow 1."""

from tf2jax_ctrl._compat.v1.respelling import respelled
from tf2jax_ctrl._io import decoding, gfile
from tf2jax_ctrl._ops.strings import editing, hashes, joining, numbers

length = respelled(editing.length, "input name unit")
substr = respelled(editing.substr, "input pos len name unit")
reduce_join = respelled(
    joining.reduce_join, "inputs axis keep_dims>keepdims separator name reduction_indices>axis keepdims"
)
to_number = respelled(numbers.to_number, "string_tensor>input out_type name input")
to_hash_bucket = respelled(hashes.to_hash_bucket, "string_tensor>input num_buckets name input")
decode_raw = respelled(decoding.decode_raw, "input_bytes out_type little_endian name bytes>input_bytes")
decode_csv = respelled(
    decoding.decode_csv, "records record_defaults field_delim use_quote_delim name na_value select_cols"
)

Copy = respelled(gfile.copy, "oldpath>src newpath>dst overwrite")
DeleteRecursively = respelled(gfile.rmtree, "dirname>path")
Exists = respelled(gfile.exists, "filename>path")
Glob = respelled(gfile.glob, "filename>pattern")
IsDirectory = respelled(gfile.isdir, "dirname>path")
ListDirectory = respelled(gfile.listdir, "dirname>path")
MakeDirs = respelled(gfile.makedirs, "dirname>path")
MkDir = respelled(gfile.mkdir, "dirname>path")
Remove = respelled(gfile.remove, "filename>path")
Rename = respelled(gfile.rename, "oldname>src newname>dst overwrite")
Stat = respelled(gfile.stat, "filename>path")
Walk = respelled(gfile.walk, "top in_order>topdown")
