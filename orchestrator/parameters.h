#ifndef STEPSCOPE_ORCHESTRATOR_PARAMETERS_H_
#define STEPSCOPE_ORCHESTRATOR_PARAMETERS_H_

#include <google/protobuf/message.h>

#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"

namespace stepscope {

using Parameters = std::vector<std::pair<std::string, std::string>>;

// Sets a request's fields, and those of its inner messages, from a URL's parameters. A name is as
// in JSON or as in the schema. An enum may leave out its prefix, in any case. A time may leave out
// "UnixNs", and may be RFC 3339. An empty value leaves a field unset, or sets a switch.
absl::Status SetFields(const Parameters& parameters, google::protobuf::Message* request);

}  // namespace stepscope

#endif  // STEPSCOPE_ORCHESTRATOR_PARAMETERS_H_
