#include "export/spool.h"

#include <fcntl.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <protozero/varint.hpp>
#include <system_error>
#include <tuple>
#include <utility>

#include "io/output_file.h"

namespace opscope::exporter {
namespace {

// An event is stored as a mask of the numbers that differ from the last event's, their differences
// as varints, and its details behind their size.
constexpr size_t kNumbers = 21;
using Numbers = std::array<uint64_t, kNumbers>;

/// Those that change most come first, which keeps the mask short.
auto numbers_in(auto& event) {
  return std::tie(event.start_ns, event.duration_ns, event.self_ns, event.id, event.outermost,
                  event.kind, event.context, event.source, event.direction, event.activity,
                  event.thread, event.bytes, event.live_bytes, event.device, event.has_launch,
                  event.has_step, event.step, event.launch_ns, event.stream, event.correlation,
                  event.flops);
}

void encode(const Event& event, Numbers& last, std::string& out) {
  const Numbers numbers = std::apply(
      [](const auto&... all) { return Numbers{static_cast<uint64_t>(all)...}; }, numbers_in(event));
  uint64_t mask = 0;
  for (size_t i = 0; i < kNumbers; ++i) mask |= (numbers[i] != last[i] ? 1U : 0U) << i;
  std::array<char, (kNumbers + 2) * protozero::max_varint_length> bytes;
  char* end = bytes.data() + protozero::add_varint_to_buffer(bytes.data(), mask);
  for (size_t i = 0; i < kNumbers; ++i) {
    const auto change = static_cast<int64_t>(numbers[i] - last[i]);
    if (change != 0)
      end += protozero::add_varint_to_buffer(end, protozero::encode_zigzag64(change));
  }
  end += protozero::add_varint_to_buffer(end, event.details.size());
  out.append(bytes.data(), static_cast<size_t>(end - bytes.data())).append(event.details);
  last = numbers;
}

void decode(const char*& at, const char* end, Numbers& last, Event& event) {
  const uint64_t mask = protozero::decode_varint(&at, end);
  size_t i = 0;
  const auto read = [&]<class Number>(Number& number) {
    if ((mask >> i & 1U) != 0) {
      last[i] +=
          static_cast<uint64_t>(protozero::decode_zigzag64(protozero::decode_varint(&at, end)));
    }
    number = static_cast<Number>(last[i++]);
  };
  std::apply([&](auto&... all) { (read(all), ...); }, numbers_in(event));
  const size_t size = protozero::decode_varint(&at, end);
  event.details.assign(at, size);
  at += size;
}

void take_in_order(std::vector<Event>& batch, const std::function<void(Event&)>& take) {
  struct Key {
    int64_t start_ns;
    int64_t duration_ns;
    Event* event;
  };
  std::vector<Key> spans;
  spans.reserve(batch.size());
  for (Event& event : batch) {
    if (event.is_span()) spans.push_back({event.start_ns, event.duration_ns, &event});
  }
  std::sort(spans.begin(), spans.end(), [](const Key& a, const Key& b) {
    return std::tie(a.start_ns, b.duration_ns, b.event) <
           std::tie(b.start_ns, a.duration_ns, a.event);
  });
  for (const Key& key : spans) take(*key.event);
  for (Event& event : batch) {
    if (!event.is_span()) take(event);
  }
}

}  // namespace

void Spool::fail() const {
  throw std::system_error(errno, std::generic_category(),
                          "cannot keep a temporary file in " + folder_.string());
}

void Spool::add(Event event) {
  const auto thread = event.is_span() ? horizons_.find(event.thread) : horizons_.end();
  if (thread != horizons_.end() && event.start_ns <= thread->second.back().start_ns) {
    const auto horizon =
        std::ranges::lower_bound(thread->second, event.start_ns, std::less(), &Horizon::start_ns);
    stored_[horizon->batch].late.push_back(std::move(event));
    return;
  }
  current_.push_back(std::move(event));
  if (current_.size() == batch_events_) store_batch();
}

void Spool::store_batch() {
  if (!file_) {
    std::string name = folder_ / ".opscope-XXXXXX";
    const format::StandardStreamGuard streams;
    file_ = format::Descriptor(mkostemp(name.data(), O_CLOEXEC));
    if (!file_) fail();
    unlink(name.c_str());
  }
  bytes_.clear();
  Numbers last{};
  for (const Event& event : current_) {
    encode(event, last, bytes_);
    if (!event.is_span()) continue;
    std::vector<Horizon>& horizons = horizons_[event.thread];
    if (horizons.empty() || horizons.back().batch != stored_.size()) {
      horizons.push_back({event.start_ns, stored_.size()});
    }
    horizons.back().start_ns = std::max(horizons.back().start_ns, event.start_ns);
  }
  if (!io::write_all(file_.get(), bytes_)) fail();
  stored_.push_back({bytes_.size()});
  current_.clear();
}

void Spool::load_batch(size_t offset, size_t bytes) {
  bytes_.resize(bytes);
  errno = EIO;  // For a short read.
  if (pread(file_.get(), bytes_.data(), bytes, static_cast<off_t>(offset)) != std::ssize(bytes_)) {
    fail();
  }
  current_.resize(batch_events_);
  Numbers last{};
  const char* at = bytes_.data();
  for (Event& event : current_) decode(at, bytes_.data() + bytes, last, event);
}

void Spool::replay(const std::function<void(Event&)>& take) {
  std::vector<Event> newest = std::exchange(current_, {});
  size_t offset = 0;
  for (Batch& batch : stored_) {
    load_batch(offset, batch.bytes);
    offset += batch.bytes;
    std::ranges::move(batch.late, std::back_inserter(current_));
    take_in_order(current_, take);
  }
  take_in_order(newest, take);
}

}  // namespace opscope::exporter
