#!/bin/sh
# Makes stubs from the protos, then builds and runs SegmentStudy, on Debian's packages.
set -eu
here=$(dirname "$0")
protos=$here/../../../protos
build=$(mktemp -d)
trap 'rm -r "$build"' EXIT

export CLASSPATH="$build"
for jar in /usr/share/java/grpc-*[a-z].jar /usr/share/java/netty-*[a-z].jar \
  /usr/share/java/netty-codec-http2.jar /usr/share/java/perfmark-api.jar \
  /usr/share/java/protobuf.jar /usr/share/java/guava.jar \
  /usr/share/java/geronimo-annotation-1.3-spec.jar; do
  CLASSPATH=$CLASSPATH:$jar
done

protoc -I "$protos" --plugin=protoc-gen-grpc=/usr/bin/grpc_java_plugin \
  --java_out="$build" --grpc_out="$build" "$protos"/neuroserve/v1/*.proto
javac -d "$build" -sourcepath "$build" "$here/SegmentStudy.java"
java SegmentStudy "$@"
