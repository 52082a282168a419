// Cuts a text into blocks where events seem to start, parses them on every core, and gives them
// back in order. Whoever takes a block must check the guess: see Walker::expects_event.
#pragma once

#include <condition_variable>
#include <deque>
#include <exception>
#include <memory>
#include <optional>
#include <thread>

#include "import/kineto/walker.h"
#include "io/text_stream.h"

namespace opscope::kineto {

struct Block {
  std::vector<char> buffer;
  Piece piece;  // Its lines count from zero.
  uint64_t lines = 0;
  double share_read = 0;
  std::exception_ptr failure;

  // What it holds, if it does start with an event.
  std::optional<Walker> walker;
  size_t walked_bytes = 0;
  ItemBatch batch;
  Damage damage;

  bool is_ready = false;
};

class Blocks {
 public:
  Blocks(io::TextStream& stream, Texts& texts, bool keeps_json, size_t block_bytes);
  ~Blocks();

  /// Valid until the next call, of which there may be none after the last piece. Parses while it
  /// waits. Throws what reading threw.
  Block& next();

 private:
  [[nodiscard]] bool can_read() const;
  void read(Block& block);
  void work(std::unique_lock<std::mutex>& lock, EventParser& parser);
  void help();
  void hire();

  io::TextStream& stream_;
  Texts& texts_;
  bool keeps_json_;
  size_t block_bytes_;
  EventParser parser_;

  // Only for the thread that is reading.
  std::string carried_;
  uint64_t read_bytes_ = 0;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<std::unique_ptr<Block>> queue_;
  std::unique_ptr<Block> lent_;
  std::vector<std::unique_ptr<Block>> spare_;
  bool is_reading_ = false;
  bool is_done_ = false;
  std::vector<std::thread> helpers_;
};

}  // namespace opscope::kineto
