#include <doctest/doctest.h>

#include <cstdint>
#include <filesystem>
#include <fstream>
#include <limits>
#include <random>
#include <stdexcept>
#include <string>
#include <vector>

#include "neurocensus/source.hpp"

namespace {

using namespace neurocensus;  // NOLINT(google-build-using-namespace)

// Three cells and four genes:  1 0 2 0 / 0 0 0 0 / 0 3 0 4
const std::vector<float> values{1, 2, 3, 4};
const std::vector<std::int32_t> genes{0, 2, 1, 3};
const std::vector<std::int64_t> offsets{0, 2, 2, 4};

void check_counts(const CountSource& source) {
  const Execution execution{2, InstructionSet::best, {}, {}};
  const Sample sample = source.fetch({2, 1, 0, 2}, execution);
  CHECK(sample.offsets == std::vector<std::int64_t>{0, 2, 2, 4, 6});
  CHECK(sample.genes == std::vector<std::int32_t>{1, 3, 0, 2, 1, 3});
  CHECK(sample.values == std::vector<float>{3, 4, 1, 2, 3, 4});
  CHECK(source.depths({1, 10, 100, 1000}, execution) == std::vector<float>{201, 0, 4030});
  std::vector<GeneSums> sums(2);
  source.tally({{0, unassigned, 0, 2}, {2, 0, 1, 4}}, sums, execution);
  CHECK(sums[0] == GeneSums{1, 0, -3, -1.5, 2, 1, -4, -3});
  CHECK(sums[1] == GeneSums{0, 0, 3, 1.5, 0, 0, 4, 3});
  CHECK_THROWS_AS((void)source.fetch({3}, execution), std::invalid_argument);
  CHECK_THROWS_AS(source.tally({{0, unassigned, 2, 1}}, sums, execution), std::invalid_argument);
}

/// The counts in a temporary file, in chunks of three that are stored out of order.
struct Stored {
  std::filesystem::path path = std::filesystem::temp_directory_path() /
                               ("neurocensus-" + std::to_string(std::random_device()()));

  Stored() {
    const std::int16_t words[] = {4, 0, 0, 1, 2, 3, 0, 2, 1, 3};
    std::ofstream(path, std::ios::binary).write(reinterpret_cast<const char*>(words), sizeof words);
  }
  Stored(const Stored&) = delete;
  Stored& operator=(const Stored&) = delete;
  ~Stored() { std::filesystem::remove(path); }

  [[nodiscard]] CountsFile file() const {
    return {4, offsets, {path, ElementType::int16, 3, {6, 0}}, {path, ElementType::int16, 4, {12}}};
  }
};

}  // namespace

TEST_CASE("every layout holds the same counts") {
  check_counts(*memory_source({3, 4, Layout::csr, values, genes, offsets}));

  const std::vector<std::uint8_t> by_cell{1, 0, 2, 0, 0, 0, 0, 0, 0, 3, 0, 4};
  check_counts(*memory_source({3, 4, Layout::dense_by_cell, by_cell, {}, {}}));

  const std::vector<double> by_gene{1, 0, 0, 0, 0, 3, 2, 0, 0, 0, 0, 4};
  check_counts(*memory_source({3, 4, Layout::dense_by_gene, by_gene, {}, {}}));

  const std::vector<std::int64_t> columns{1, 3, 2, 4};
  const std::vector<std::int64_t> cells{0, 2, 0, 2};
  const std::vector<std::int32_t> starts{0, 1, 2, 3, 4};
  check_counts(*memory_source({3, 4, Layout::csc, columns, cells, starts}));
}

TEST_CASE("unsorted, repeated and zero entries are tidied") {
  const std::vector<float> parts{1.5, 1, 0.5, 0, 4, 3};
  const std::vector<std::int32_t> indices{2, 0, 2, 1, 3, 1};
  const std::vector<std::int32_t> starts{0, 3, 4, 6};
  check_counts(*memory_source({3, 4, Layout::csr, parts, indices, starts}));
}

TEST_CASE("bad values, indices and offsets are refused") {
  const auto refuses = [](const CountsView& counts) {
    CHECK_THROWS_AS((void)memory_source(counts)->depths({1, 1, 1, 1}, {}), std::invalid_argument);
  };
  using Limits = std::numeric_limits<float>;
  for (const float bad : {-1.0F, Limits::quiet_NaN(), Limits::infinity()}) {
    refuses({3, 4, Layout::csr, std::vector<float>{1, 2, bad, 4}, genes, offsets});
  }
  for (const std::int64_t bad : {-1LL, 4LL, (1LL << 32) + 1}) {
    const std::vector<std::int64_t> indices{0, 2, bad, 1};
    refuses({3, 4, Layout::csr, values, indices, offsets});
    refuses({3, 4, Layout::csc, values, indices, std::vector<std::int32_t>{0, 1, 2, 3, 4}});
  }
  for (const std::vector<std::int32_t>& bad :
       {std::vector{0, 3, 2, 4}, {0, 2, 2, 5}, {-1, 2, 2, 4}, {0, 2, 4}}) {
    refuses({3, 4, Layout::csr, values, genes, bad});
  }
  refuses({3, 4, Layout::dense_by_cell, values, {}, {}});
}

TEST_CASE("a file is read across its chunks, and refused once cut short") {
  const Stored stored;
  const auto source = file_source(stored.file());
  check_counts(*source);
  CountsFile overlong = stored.file();
  overlong.offsets.back() = 5;
  CHECK_THROWS_AS((void)file_source(overlong), std::invalid_argument);
  std::filesystem::resize_file(stored.path, 18);
  CHECK_THROWS_AS((void)source->fetch({2}, {}), std::invalid_argument);
}
