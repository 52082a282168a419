#include "import/kineto/collective_details.h"

#include <algorithm>

#include "io/json.h"
#include "model/collectives.h"

namespace opscope::kineto {

std::string collective_details(std::string_view event_json) {
  const std::string_view args = json::member(event_json, "args");
  if (!args.starts_with('{') || json::member(args, "Collective name").empty()) return {};
  std::string details(kCollectiveMark);
  for (const char* key : {"Collective name", "Process Group Name", "Process Group Ranks", "dtype",
                          "In msg nelems", "Out msg nelems"}) {
    const std::string_view value = json::member(args, key);
    details.append(value.empty() ? "\"\"" : value).append(",");
  }
  details.back() = ']';
  return details;
}

CollectiveType parse_collective_details(std::string_view details) {
  constexpr int64_t kMostElements = int64_t{1} << 40U;
  const json::Padded padded{std::string(details)};
  const std::vector<std::string_view> parts = json::items(padded.text());
  if (parts.size() != 7) return {"other"};
  CollectiveType type{collective_kind(json::to_text(parts[1])), json::to_text(parts[2]),
                      json::to_text(parts[3]), dtype_of_scalar_type(json::to_text(parts[4]))};
  // A long list has "..." in place of its middle.
  if (type.ranks.find("...") != std::string::npos) type.ranks.clear();
  std::erase_if(type.ranks, [](char letter) { return letter != ',' && !json::is_digit(letter); });
  const int64_t elements =
      std::max(json::to_integer(parts[5]).value_or(-1), json::to_integer(parts[6]).value_or(-1));
  if (elements >= 0 && elements < kMostElements && element_size(type.dtype) != 0) {
    type.bytes = elements * element_size(type.dtype);
  }
  return type;
}

}  // namespace opscope::kineto
