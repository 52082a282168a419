#include "import/kineto/blocks.h"

#include <sched.h>

#include <atomic>
#include <system_error>

#include "import/kineto/repair.h"

namespace opscope::kineto {
namespace {

// Reading and merging are serial, so more would only wait.
constexpr size_t kMostHelpers = 15;
constexpr size_t kBlocksPerThread = 3;

// In all the imports of this process, so that reading many files at once adds no more.
std::atomic<int> g_parsing_threads = 0;

int usable_cores() {
  cpu_set_t cores;
  if (sched_getaffinity(0, sizeof cores, &cores) == 0) return CPU_COUNT(&cores);
  return static_cast<int>(std::thread::hardware_concurrency());
}

/// The last place in the text's second half where an event seems to start, or its end.
size_t cut_of(std::string_view text) {
  for (size_t at = text.size(); at-- > text.size() / 2;) {
    if (text[at] == '{' && is_event_start(text, at)) return at;
  }
  return text.size();
}

}  // namespace

Blocks::Blocks(io::TextStream& stream, Texts& texts, bool keeps_json, size_t block_bytes)
    : stream_(stream),
      texts_(texts),
      keeps_json_(keeps_json),
      block_bytes_(block_bytes),
      parser_(texts, keeps_json) {
  ++g_parsing_threads;
}

Blocks::~Blocks() {
  {
    const std::scoped_lock lock(mutex_);
    is_done_ = true;
  }
  changed_.notify_all();
  for (std::thread& helper : helpers_) helper.join();
  g_parsing_threads -= static_cast<int>(helpers_.size()) + 1;
}

bool Blocks::can_read() const {
  return !is_done_ && !is_reading_ && queue_.size() < kBlocksPerThread * (helpers_.size() + 1);
}

void Blocks::read(Block& block) {
  block.buffer.resize(block_bytes_ + json::kPadding);
  char* const data = block.buffer.data();
  size_t size = carried_.copy(data, carried_.size());
  size += stream_.read(data + size, block_bytes_ - size);
  std::fill_n(data + size, json::kPadding, '\0');
  const bool is_last = size < block_bytes_;
  const size_t cut = is_last ? size : cut_of({data, size});
  carried_.assign(data + cut, size - cut);
  std::fill_n(data + cut, json::kPadding, '\0');
  block.piece = {{data, cut}, {read_bytes_, 0}, is_last};
  block.share_read = stream_.share_read();
  read_bytes_ += cut;
}

// Reads a block and parses it, with the lock released for both.
void Blocks::work(std::unique_lock<std::mutex>& lock, EventParser& parser) {
  if (spare_.empty()) spare_.push_back(std::make_unique<Block>());
  Block& block = *queue_.emplace_back(std::move(spare_.back()));
  spare_.pop_back();
  block.is_ready = false;
  const auto unlocked = [&](auto task) {
    lock.unlock();
    try {
      if (!block.failure) task();
    } catch (...) {
      block.failure = std::current_exception();
    }
    lock.lock();
  };
  is_reading_ = true;
  unlocked([&] { read(block); });
  is_reading_ = false;
  is_done_ |= block.piece.is_last || block.failure != nullptr;
  changed_.notify_all();
  unlocked([&] {
    block.batch.clear();
    block.damage = {};
    block.walker.reset();
    block.lines = simd::count_lines(block.piece.text);
    if (block.piece.position.byte == 0 || !opens_event(block.buffer.data())) return;
    block.walked_bytes = block.walker.emplace(parser, block.batch, block.damage)
                             .walk({block.piece.text, block.piece.position});
  });
  block.is_ready = true;
  changed_.notify_all();
}

void Blocks::help() {
  EventParser parser(texts_, keeps_json_);
  std::unique_lock lock(mutex_);
  for (;;) {
    changed_.wait(lock, [this] { return is_done_ || can_read(); });
    if (is_done_) return;
    work(lock, parser);
  }
}

void Blocks::hire() {
  static const int cores = usable_cores();
  if (is_done_ || helpers_.size() == kMostHelpers || g_parsing_threads >= cores) return;
  try {
    helpers_.emplace_back(&Blocks::help, this);
    ++g_parsing_threads;
  } catch (const std::system_error&) {
    return;  // The threads that there are do the work.
  }
}

Block& Blocks::next() {
  std::unique_lock lock(mutex_);
  if (lent_) {
    spare_.push_back(std::move(lent_));
    hire();
  }
  while (queue_.empty() || !queue_.front()->is_ready) {
    can_read() ? work(lock, parser_) : changed_.wait(lock);
  }
  lent_ = std::move(queue_.front());
  queue_.pop_front();
  changed_.notify_all();
  if (lent_->failure) std::rethrow_exception(lent_->failure);
  return *lent_;
}

}  // namespace opscope::kineto
