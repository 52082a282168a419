#include "adapters/cpython/code_table.h"

#include <unistd.h>

#include <algorithm>
#include <bit>
#include <optional>
#include <utility>

#include "adapters/cpython/frames.h"
#include "adapters/cpython/source_lines.h"

namespace opscope::cpython {
namespace {

constexpr size_t kMostCodes = 20'000;
constexpr uint64_t kMostTrustedCalls = 200;
constexpr size_t kMostFunctions = 100'000;
constexpr Py_ssize_t kLongestText = 1024;
constexpr Py_ssize_t kLongestLineTable = Py_ssize_t{1} << 24U;
constexpr size_t kCheckedLineTableBytes = 256;
constexpr size_t kInductorFileNameBytes = 55;  // "c", a hash in base 32, and ".py".

/// A string's letters, as the interpreter stores them and as UTF-8.
struct CopiedText {
  Address address = 0;
  std::string stored;  // With the letter that ends it, unless it was cut.
  std::string utf8 = "?";
};

std::optional<CopiedText> copy_text(const PyObject* text) {
  PyASCIIObject head;
  auto* object = reinterpret_cast<PyObject*>(&head);
  if (!read_memory(address_of(text), &head, sizeof head) || head.length < 0) return std::nullopt;
  if (Py_TYPE(object) != &PyUnicode_Type) return CopiedText();  // It may be of a subclass.
  const size_t kind = head.state.kind;
  if (head.state.compact == 0 || !std::has_single_bit(kind)) return std::nullopt;
  const size_t letters = std::min(head.length, kLongestText);
  CopiedText copy{
      address_of(text) + (head.state.ascii != 0 ? sizeof head : sizeof(PyCompactUnicodeObject)),
      std::string((letters + 1) * kind, 0)};
  if (!read_memory(copy.address, copy.stored.data(), copy.stored.size())) return std::nullopt;
  copy.utf8 = letters_as_utf8(static_cast<int>(kind), copy.stored.data(), letters);
  return copy;
}

bool is_model_file(std::string_view file) {
  constexpr std::array kParts = {"/torch/nn/modules/", "/torch/autograd/", "/torch/optim/"};
  return std::ranges::any_of(
      kParts, [file](const char* part) { return file.find(part) != std::string_view::npos; });
}

}  // namespace

void CodeTable::Code::expect(Address address, const void* bytes, size_t size) {
  ranges.push_back(memory_range(address, size));
  expected.append(static_cast<const char*>(bytes), size);
}

// The formats are in CPython's Objects/lnotab_notes.txt and InternalDocs/code_objects.md.
std::vector<CodeTable::LineRange> CodeTable::decode_lines(std::string_view table, int64_t line) {
  std::vector<LineRange> lines;
  int64_t offset = 0;
  for (size_t at = 0; at < table.size();) {
    const auto next_byte = [&] {
      return at < table.size() ? static_cast<uint8_t>(table[at++]) : 0U;
    };
    const unsigned first = next_byte();
    if constexpr (PY_MINOR_VERSION == 10) {
      offset += first;
      if (const auto change = static_cast<int8_t>(next_byte()); change != INT8_MIN) line += change;
    } else {
      offset += int64_t{2} * ((first & 7U) + 1);
      const unsigned form = first >> 3U & 15U;
      if (form == 13 || form == 14) {
        uint32_t change = 0;
        for (unsigned shift = 0, byte = 64; (byte & 64U) != 0 && shift < 32; shift += 6) {
          byte = next_byte();
          change |= (byte & 63U) << shift;
        }
        line += ((change & 1U) != 0 ? -1 : 1) * int64_t{change >> 1U};
      } else if (form == 11 || form == 12) {
        line += form - 10;
      }
      while (at < table.size() && static_cast<uint8_t>(table[at]) < 0x80) ++at;
    }
    if (lines.empty() || lines.back().line != line)
      lines.push_back({0, static_cast<uint32_t>(line)});
    lines.back().end_offset = offset;
  }
  return lines;
}

bool CodeTable::is_library(std::string_view file) const {
  const auto has = [file](std::string_view part) {
    return file.find(part) != std::string_view::npos;
  };
  const std::string_view name = file.substr(file.rfind('/') + 1);
  const bool is_generated = has("<eval_with_key>") || has("fx_generated_") ||
                            (name.size() == kInductorFileNameBytes && name.starts_with('c') &&
                             name.find('_') == std::string_view::npos);
  return has("/site-packages/") || has("/dist-packages/") || file.starts_with("<frozen ") ||
         file.starts_with(standard_library_) || is_in_skipped_folder(file) || is_generated;
}

bool CodeTable::load(Address address, Code& code) {
  PyCodeObject object;
  PyVarObject table_head;
  if (!read_memory(address, &object, sizeof object) ||
      Py_TYPE(reinterpret_cast<PyObject*>(&object)) != &PyCode_Type ||
      !read_memory(address_of(object.co_linetable), &table_head, sizeof table_head) ||
      table_head.ob_base.ob_type != &PyBytes_Type || table_head.ob_size < 0 ||
      table_head.ob_size > kLongestLineTable) {
    return false;
  }
  const Address table_address = address_of(object.co_linetable) + offsetof(PyBytesObject, ob_sval);
  std::string table(table_head.ob_size, 0);
  const std::optional<CopiedText> name = copy_text(qualified_name_of(object));
  const std::optional<CopiedText> file = copy_text(object.co_filename);
  if (!name || !file || !read_memory(table_address, table.data(), table.size())) return false;

  // The pointers to the file, the names and the line table lie side by side.
  constexpr size_t kFirstPointer = offsetof(PyCodeObject, co_filename);
  code.expect(address + kFirstPointer, static_cast<const void*>(&object.co_filename),
              offsetof(PyCodeObject, co_linetable) + sizeof(Address) - kFirstPointer);
  sampling::Function function{name->utf8, file->utf8, static_cast<uint32_t>(object.co_firstlineno),
                              is_library(file->utf8), is_model_file(file->utf8)};
  // What runs once, or is made on the fly, may be followed by an object with the same pointers.
  code.is_lasting = function.name != "<module>" && function.file.starts_with('/') &&
                    (function.is_library || access(function.file.c_str(), F_OK) == 0);
  code.loaded_in = calls_;
  if (!code.is_lasting) {
    code.expect(address + offsetof(PyCodeObject, co_firstlineno), &object.co_firstlineno,
                sizeof(int));
    code.expect(name->address, name->stored.data(), name->stored.size());
    code.expect(file->address, file->stored.data(), file->stored.size());
    code.expect(table_address, table.data(), std::min(table.size(), kCheckedLineTableBytes));
  }
  // It may have been freed while it was being read.
  actual_.resize(code.expected.size());
  if (read_ranges(code.ranges, actual_.data()) != actual_.size() || actual_ != code.expected) {
    return false;
  }
  code.instruction_bytes = instruction_bytes_of(object);
  code.lines = decode_lines(table, object.co_firstlineno);
  const bool has_room = functions_.size() < kMostFunctions || functions_.contains(function);
  code.function =
      has_room ? &*functions_.insert(std::move(function)).first : &sampling::omitted_frames();
  return true;
}

const CodeTable::Code* CodeTable::find(Address address) {
  const auto [found, is_new] = codes_.try_emplace(address);
  if (!is_new || load(address, found->second)) return &found->second;
  codes_.erase(found);
  return nullptr;
}

void CodeTable::forget_changed(std::span<const RawFrame> raw) {
  ++calls_;
  checked_.clear();
  ranges_.clear();
  size_t bytes = 0;
  for (const RawFrame& frame : raw) {
    const auto found = codes_.find(frame.code);
    if (found == codes_.end() || calls_ <= found->second.trusted_until) continue;
    Code& code = found->second;
    code.trusted_until =
        calls_ + (code.is_lasting ? std::min((calls_ - code.loaded_in) / 4, kMostTrustedCalls) : 0);
    checked_.emplace_back(frame.code, &code);
    ranges_.insert(ranges_.end(), code.ranges.begin(), code.ranges.end());
    bytes += code.expected.size();
  }
  actual_.resize(bytes);
  std::string_view actual(actual_.data(), read_ranges(ranges_, actual_.data()));
  for (const auto& [address, code] : checked_) {
    const bool is_same = actual.starts_with(code->expected);
    actual.remove_prefix(std::min(actual.size(), code->expected.size()));
    if (!is_same) codes_.erase(address);
  }
}

bool CodeTable::resolve(std::span<const RawFrame> raw, std::vector<sampling::Frame>& frames) {
  if (codes_.size() > kMostCodes) codes_.clear();
  forget_changed(raw);
  for (const auto& [address, offset] : raw) {
    const Code* code = find(address);
    if (code == nullptr || offset < -2 || offset >= code->instruction_bytes) return false;
    const auto range = std::ranges::upper_bound(code->lines, offset, {}, &LineRange::end_offset);
    const bool has_line = offset >= 0 && range != code->lines.end();
    frames.push_back({code->function, has_line ? range->line : code->function->first_line});
  }
  return true;
}

}  // namespace opscope::cpython
