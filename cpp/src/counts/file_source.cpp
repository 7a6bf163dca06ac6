#include <algorithm>
#include <stdexcept>
#include <utility>

#include "counts/row_source.hpp"

namespace neurocensus {
namespace {

std::int64_t capacity(const FileArray& array) {
  return array.chunk_length * static_cast<std::int64_t>(array.chunk_starts.size());
}

ArrayView read_range(const FileArray& array, std::int64_t begin, std::int64_t end,
                     Rows::Buffer::Stream& stream) {
  if (!stream.file.is_open()) {
    stream.file.pubsetbuf(nullptr, 0);
    stream.file.open(array.path, std::ios::in | std::ios::binary);
  }
  const std::int64_t width = element_size(array.type);
  const auto num_words = static_cast<std::size_t>((end - begin) * width / 8 + 1);
  if (stream.words.size() < num_words) stream.words.resize(num_words);
  auto* target = reinterpret_cast<char*>(stream.words.data());
  for (std::int64_t next = begin; next < end;) {
    const std::int64_t within = next % array.chunk_length;
    const std::int64_t length = std::min(end - next, array.chunk_length - within);
    const std::int64_t start = array.chunk_starts[next / array.chunk_length] + within * width;
    if (stream.file.pubseekpos(start) != std::streampos(start) ||
        stream.file.sgetn(target, length * width) != length * width) {
      throw std::invalid_argument("Cannot read the counts in " + array.path.string() +
                                  ": the file is cut short, or has been moved.");
    }
    target += length * width;
    next += length;
  }
  ArrayView view(stream.words.data(), end - begin);
  view.type = array.type;
  return view;
}

class FileRows final : public Rows {
 public:
  explicit FileRows(CountsFile file) : file_(std::move(file)) {
    check_offsets(file_.offsets, std::min(capacity(file_.values), capacity(file_.indices)));
  }

  [[nodiscard]] std::int64_t num_cells() const override {
    return static_cast<std::int64_t>(file_.offsets.size()) - 1;
  }
  [[nodiscard]] std::int64_t num_genes() const override { return file_.num_genes; }

  [[nodiscard]] std::int64_t size_bound(std::int64_t cell, Buffer& /*buffer*/) const override {
    return file_.offsets[cell + 1] - file_.offsets[cell];
  }

  [[nodiscard]] Row read(std::int64_t cell, Buffer& buffer) const override {
    const std::int64_t begin = file_.offsets[cell];
    const std::int64_t end = file_.offsets[cell + 1];
    return checked_row(read_range(file_.values, begin, end, buffer.streams[0]),
                       read_range(file_.indices, begin, end, buffer.streams[1]), file_.num_genes,
                       cell, buffer);
  }

 private:
  CountsFile file_;
};

}  // namespace

std::unique_ptr<CountSource> file_source(CountsFile file) {
  return std::make_unique<RowSource>(std::make_unique<FileRows>(std::move(file)));
}

}  // namespace neurocensus
