#include "import/kineto/json_reader.h"

#include <algorithm>
#include <utility>

#include "import/kineto/block_reader.h"
#include "import/kineto/file_type.h"
#include "io/json.h"
#include "io/read_error.h"

namespace opscope::kineto {
namespace {

// A list that has no event in this much is something else.
constexpr uint64_t kMostBytesBeforeEvents = uint64_t{4} << 20U;

/// Joins the blocks. One whose cut was wrong, or that did not parse to its end, is tokenized again
/// from where the one before it stopped.
class BlockMerger {
 public:
  BlockMerger(io::TextStream& stream, const JsonOptions& options, SharedStringPool& strings,
              JsonHandler& handler)
      : stream_(stream),
        options_(options),
        strings_(strings),
        handler_(handler),
        parser_(strings, options.keeps_json),
        tokenizer_(parser_, batch_, fault_log_,
                   {[this](std::string_view key, std::string_view json) {
                      deliver(batch_);
                      handler_.on_member(key, json);
                    },
                    [this] {
                      deliver(batch_);
                      check_has_events();
                      end_process();
                    }}) {}

  void run(io::Progress& progress) {
    {
      BlockReader blocks(stream_, strings_, options_.keeps_json, options_.block_bytes,
                         options_.threads);
      for (bool is_last = false; !is_last;) {
        TextBlock& block = blocks.next();
        is_last = block.piece.is_last;
        take(block);
        if (events_ != 0 && options_.stops_at_first_event) return;
        if (events_ == 0 && !fault_log_.is_empty() && position_.byte > kMostBytesBeforeEvents)
          break;
        progress.show("Reading", stream_.share_read());
      }
    }
    check_has_events();
    if (has_process_ || !has_ended_any_) handler_.end_process(fault_log_, stream_.error_message());
  }

 private:
  void check_has_events() const {
    if (events_ != 0 || (tokenizer_.has_list() && position_.byte <= kMostBytesBeforeEvents)) return;
    throw NotReadable(tokenizer_.has_list() ||
                              (tokenizer_.first_keys().empty() && !fault_log_.is_empty())
                          ? describe_list()
                          : describe_object(tokenizer_.first_keys()));
  }

  void end_process() {
    if (std::exchange(has_process_, false)) {
      handler_.end_process(std::exchange(fault_log_, {}), "");
      has_ended_any_ = true;
    } else {
      handler_.discard();
    }
  }

  void deliver(ParsedBatch& batch) {
    const size_t json_bytes = batch.json.size();
    if (json_bytes != 0) batch.json.append(json::kPadding, '\0');
    std::string_view kept_json(batch.json.data(), json_bytes);
    for (const ParsedEvent& parsed : batch.events) {
      const std::string_view text(kept_json.data(), parsed.json_bytes);
      kept_json.remove_prefix(parsed.json_bytes);
      if (parsed.category == Category::kProcess) end_process();
      has_process_ = true;
      if (parsed.category != Category::kProcess && parsed.category != Category::kMembers) {
        handler_.on_event(parsed, text);
        continue;
      }
      for (const auto& [key, value] : json::members(json::member(text, "args"))) {
        handler_.on_member(key, value);
      }
    }
    events_ += batch.event_count;
    batch.clear();
  }

  /// Moves position_ over a text that holds `lines` lines, all but its `rest`.
  void advance(std::string_view text, uint64_t lines, std::string_view rest) {
    position_.byte += text.size() - rest.size();
    position_.line += lines - simd::count_lines(rest);
  }

  void take(TextBlock& block) {
    std::string_view text = block.piece.text;
    if (block.tokenizer && pending_.size() == 0 && tokenizer_.expects_event()) {
      fault_log_.append(block.fault_log, position_.line);
      deliver(block.batch);
      tokenizer_.follow(*block.tokenizer);
      advance(text, block.lines, text.substr(block.consumed_bytes));
      text.remove_prefix(block.consumed_bytes);
      if (text.empty() && !block.piece.is_last) return;
    }
    pending_.append(text);
    // A long value is tried again only when there is twice as much, which keeps the work linear.
    if (pending_.size() < std::min(retry_bytes_, kMaxEventBytes) && !block.piece.is_last) return;
    text = pending_.text();
    const size_t consumed = tokenizer_.tokenize({text, position_, block.piece.is_last});
    deliver(batch_);
    advance(text, simd::count_lines(text), text.substr(consumed));
    pending_.remove_prefix(consumed);
    retry_bytes_ = 2 * pending_.size();
  }

  io::TextStream& stream_;
  const JsonOptions& options_;
  SharedStringPool& strings_;
  JsonHandler& handler_;
  EventParser parser_;
  ParsedBatch batch_;
  FaultLog fault_log_;
  Tokenizer tokenizer_;
  json::Padded pending_;
  size_t retry_bytes_ = 0;
  TextPosition position_;  // Of what is pending.
  uint64_t events_ = 0;
  bool has_process_ = false;
  bool has_ended_any_ = false;
};

}  // namespace

void JsonReader::read(JsonHandler& handler) {
  io::TextStream stream(path);
  try {
    BlockMerger(stream, options, strings, handler).run(progress);
  } catch (const NotReadable& error) {
    const std::string& compression_error = stream.error_message();
    throw io::ReadError(path.string() + " " +
                        (compression_error.empty() ? "" : compression_error + ", and ") +
                        error.what());
  }
}

}  // namespace opscope::kineto
