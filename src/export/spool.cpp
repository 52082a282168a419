#include "export/spool.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cerrno>
#include <cstdlib>
#include <protozero/varint.hpp>
#include <system_error>
#include <tuple>
#include <utility>

namespace opscope::exporter {
namespace {

// An event is stored as words, whatever its fields are: a mask of those that differ from the last
// event's, their differences, and then its details behind their size. Each number is a varint.
using EventWords = std::array<uint32_t, sizeof(Event) / sizeof(uint32_t)>;
constexpr size_t kEventWords = std::tuple_size_v<EventWords>;
static_assert(kEventWords <= 64, "The mask has a bit for each word.");

void encode(const Event& event, std::string_view details, EventWords& last, std::string& out) {
  const auto words = std::bit_cast<EventWords>(event);
  uint64_t mask = 0;
  for (size_t i = 0; i < kEventWords; ++i) mask |= uint64_t{words[i] != last[i]} << i;
  std::array<char, (kEventWords + 2) * protozero::max_varint_length> bytes;
  char* end = bytes.data() + protozero::add_varint_to_buffer(bytes.data(), mask);
  for (; mask != 0; mask &= mask - 1) {
    const int i = std::countr_zero(mask);
    const auto change = static_cast<int32_t>(words[i] - last[i]);
    end += protozero::add_varint_to_buffer(end, protozero::encode_zigzag32(change));
  }
  end += protozero::add_varint_to_buffer(end, details.size());
  out.append(bytes.data(), static_cast<size_t>(end - bytes.data())).append(details);
  last = words;
}

/// Turns `words` into the next event's, and returns its details.
std::string_view decode(const char*& at, const char* end, EventWords& words) {
  for (uint64_t mask = protozero::decode_varint(&at, end); mask != 0; mask &= mask - 1) {
    const auto change = static_cast<uint32_t>(protozero::decode_varint(&at, end));
    words[std::countr_zero(mask)] += static_cast<uint32_t>(protozero::decode_zigzag32(change));
  }
  const size_t size = protozero::decode_varint(&at, end);
  return {std::exchange(at, at + size), size};
}

}  // namespace

void Spool::SpoolPage::add(const Event& event, std::string_view text) {
  events.emplace_back(event).signature = nullptr;
  detail_ends.push_back((details += text).size());
}

void Spool::SpoolPage::clear() {
  events.clear();
  detail_ends.clear();
  details.clear();
}

std::string_view Spool::SpoolPage::details_of(size_t index) const {
  const size_t start = index == 0 ? 0 : detail_ends[index - 1];
  return {details.data() + start, detail_ends[index] - start};
}

void Spool::SpoolPage::visit_in_order(const Visitor& visit) const {
  struct SortKey {
    int64_t start_ns;
    int64_t end_ns;
    size_t index;
  };
  std::vector<SortKey> spans;
  spans.reserve(events.size());
  for (size_t i = 0; i < events.size(); ++i) {
    if (events[i].is_in_thread_order()) spans.push_back({events[i].start_ns, events[i].end_ns, i});
  }
  std::sort(spans.begin(), spans.end(), [](const SortKey& a, const SortKey& b) {
    return std::tie(a.start_ns, b.end_ns, b.index) < std::tie(b.start_ns, a.end_ns, a.index);
  });
  for (const SortKey& span : spans) visit(events[span.index], details_of(span.index));
  for (size_t i = 0; i < events.size(); ++i) {
    if (!events[i].is_in_thread_order()) visit(events[i], details_of(i));
  }
}

void Spool::fail() const {
  throw std::system_error(errno, std::generic_category(),
                          "cannot keep a temporary file in " + folder_.string());
}

void Spool::add(const Event& event, std::string_view details) {
  const auto thread =
      event.is_in_thread_order() ? latest_starts_.find(event.thread) : latest_starts_.end();
  if (thread != latest_starts_.end() && event.start_ns <= thread->second.back().start_ns) {
    const auto latest =
        std::ranges::lower_bound(thread->second, event.start_ns, {}, &LatestStart::start_ns);
    stored_[latest->page].late.add(event, details);
    return;
  }
  current_.add(event, details);
  if (current_.events.size() == page_events_) store_page();
}

void Spool::store_page() {
  if (!file_) {
    std::string name = folder_ / ".opscope-XXXXXX";
    file_ = io::File(mkostemp(name.data(), O_CLOEXEC));
    if (!file_) fail();
    unlink(name.c_str());
  }
  bytes_.clear();
  EventWords last{};
  for (size_t i = 0; i < current_.events.size(); ++i) {
    const Event& event = current_.events[i];
    encode(event, current_.details_of(i), last, bytes_);
    if (!event.is_in_thread_order()) continue;
    std::vector<LatestStart>& latest = latest_starts_[event.thread];
    if (latest.empty() || latest.back().page != stored_.size()) {
      latest.push_back({event.start_ns, stored_.size()});
    }
    latest.back().start_ns = std::max(latest.back().start_ns, event.start_ns);
  }
  if (!io::write_all(file_.fd(), bytes_)) fail();
  stored_.push_back({bytes_.size()});
  current_.clear();
}

void Spool::load_page(size_t offset, size_t bytes) {
  bytes_.resize(bytes);
  errno = EIO;  // For a short read.
  if (pread(file_.fd(), bytes_.data(), bytes, static_cast<off_t>(offset)) != std::ssize(bytes_)) {
    fail();
  }
  current_.clear();
  EventWords words{};
  const char* const end = bytes_.data() + bytes;
  for (const char* at = bytes_.data(); at != end;) {
    const std::string_view details = decode(at, end, words);
    current_.add(std::bit_cast<Event>(words), details);
  }
}

void Spool::replay(const Visitor& visit) {
  const SpoolPage newest = std::exchange(current_, {});
  size_t offset = 0;
  for (const auto& [bytes, late] : stored_) {
    load_page(std::exchange(offset, offset + bytes), bytes);
    for (size_t i = 0; i < late.events.size(); ++i)
      current_.add(late.events[i], late.details_of(i));
    current_.visit_in_order(visit);
  }
  newest.visit_in_order(visit);
}

}  // namespace opscope::exporter
