add_protobuf(simpleperf)
