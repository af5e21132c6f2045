# Bazel 6 would download these two. Nothing here uses them, so local stand-ins keep the build offline.
local_repository(name = "rules_cc", path = "tools/bazel/rules_cc")
local_repository(name = "local_jdk", path = "tools/bazel/local_jdk")
