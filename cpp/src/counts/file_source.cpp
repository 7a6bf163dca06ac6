#include <algorithm>
#include <cerrno>
#include <stdexcept>
#include <utility>

#ifdef _WIN32
#define NOMINMAX
#include <windows.h>
#else
#include <fcntl.h>
#include <unistd.h>
#endif

#include "counts/memory_source.hpp"

namespace neurocensus {
namespace {

/// Cells are read together if no more entries than this lie between them: about what can be copied
/// in the time of one more call. A run stays small enough for the processor's cache.
constexpr std::int64_t max_gap = 2048;
constexpr std::int64_t max_run = 32768;

/// An open array, which any thread may read at any place.
class ArrayReader {
 public:
  explicit ArrayReader(FileArray array) : array_(std::move(array)) {}
  ArrayReader(const ArrayReader&) = delete;
  ArrayReader& operator=(const ArrayReader&) = delete;

  [[nodiscard]] std::int64_t capacity() const {
    return array_.chunk_length * length(array_.chunk_starts);
  }

  ArrayView read(std::int64_t begin, std::int64_t end, std::vector<std::int64_t>& words) const {
    const std::int64_t width = element_size(array_.type);
    words.resize(std::max(length(words), (end - begin) * width / 8 + 1));
    auto* target = reinterpret_cast<char*>(words.data());
    const std::int64_t chunk_bytes = array_.chunk_length * width;
    for (std::int64_t next = begin * width; next < end * width;) {
      const std::int64_t within = next % chunk_bytes;
      const std::int64_t done = read_at(array_.chunk_starts[next / chunk_bytes] + within, target,
                                        std::min(end * width - next, chunk_bytes - within));
      if (done <= 0) {
        throw std::invalid_argument("Cannot read the counts in " + array_.path.string() +
                                    ": the file is cut short, or has been moved.");
      }
      target += done;
      next += done;
    }
    ArrayView view(words.data(), end - begin);
    view.type = array_.type;
    return view;
  }

#ifdef _WIN32
  ~ArrayReader() { CloseHandle(file_); }

 private:
  std::int64_t read_at(std::int64_t start, char* target, std::int64_t bytes) const {
    OVERLAPPED place{};
    place.Offset = static_cast<DWORD>(start);
    place.OffsetHigh = static_cast<DWORD>(start >> 32);
    DWORD done = 0;
    return ReadFile(file_, target, static_cast<DWORD>(bytes), &done, &place) ? done : 0;
  }

  FileArray array_;
  HANDLE file_ = CreateFileW(array_.path.c_str(), GENERIC_READ,
                             FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE, nullptr,
                             OPEN_EXISTING, FILE_ATTRIBUTE_NORMAL, nullptr);
#else
  ~ArrayReader() { close(file_); }

 private:
  std::int64_t read_at(std::int64_t start, char* target, std::int64_t bytes) const {
    while (true) {
      const std::int64_t done = pread(file_, target, bytes, start);
      if (done >= 0 || errno != EINTR) return done;
    }
  }

  FileArray array_;
  int file_ = open(array_.path.c_str(), O_RDONLY | O_CLOEXEC);
#endif
};

class FileSource final : public LocalSource {
 public:
  explicit FileSource(CountsFile file)
      : num_genes_(file.num_genes),
        offsets_(std::move(file.offsets)),
        values_(std::move(file.values)),
        indices_(std::move(file.indices)) {
    check_offsets(offsets_, std::min(values_.capacity(), indices_.capacity()));
  }

  [[nodiscard]] std::int64_t num_cells() const override { return length(offsets_) - 1; }
  [[nodiscard]] std::int64_t num_genes() const override { return num_genes_; }
  [[nodiscard]] std::int64_t size_bound(std::int64_t cell, Buffer& /*buffer*/) const override {
    return offsets_[cell + 1] - offsets_[cell];
  }

  void read(const CellList& cells, std::int64_t begin, std::int64_t end, Buffer& buffer,
            const Visit& visit) const override {
    while (begin < end) {
      const std::int64_t first = offsets_[cells[begin]];
      std::int64_t last = offsets_[cells[begin] + 1];
      std::int64_t stop = begin + 1;
      for (; stop < end; ++stop) {
        const std::int64_t gap = offsets_[cells[stop]] - last;
        if (gap < 0 || gap > max_gap || offsets_[cells[stop] + 1] - first > max_run) break;
        last = offsets_[cells[stop] + 1];
      }
      const ArrayView values = values_.read(first, last, buffer.stored[0]);
      const ArrayView indices = indices_.read(first, last, buffer.stored[1]);
      for (; begin < stop; ++begin) {
        const std::int64_t cell = cells[begin];
        visit(begin, checked_row(values, indices, offsets_[cell] - first,
                                 offsets_[cell + 1] - first, num_genes_, cell, buffer));
      }
    }
  }

 private:
  std::int64_t num_genes_;
  std::vector<std::int64_t> offsets_;
  ArrayReader values_;
  ArrayReader indices_;
};

}  // namespace

std::unique_ptr<CountSource> file_source(CountsFile file) {
  return std::make_unique<FileSource>(std::move(file));
}

}  // namespace neurocensus
