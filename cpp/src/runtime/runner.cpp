#include "runtime/runner.hpp"

#include <omp.h>

#include <exception>
#include <memory>
#include <mutex>
#include <utility>

#include "runtime/basics.hpp"

#ifndef _WIN32
#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>
#endif
#if defined(_WIN32) && defined(__x86_64__)
#define NOMINMAX
#include <windows.h>
#endif

namespace neurocensus {
namespace {

constexpr std::chrono::milliseconds poll_interval{20};
constexpr int max_threads = 1024;

/// libgomp's idle threads do not survive a fork, and the child would wait for them for ever.
void release_threads_before_fork() {
#ifndef _WIN32
  static std::once_flag once;
  std::call_once(once, [] {
    pthread_atfork([] { omp_pause_resource_all(omp_pause_soft); }, nullptr, nullptr);
  });
#endif
}

}  // namespace

void require_memory(double bytes, std::int64_t count, const char* groups) {
#ifdef _WIN32
  const double memory = 1e12;  // Windows refuses an allocation that it cannot back.
#else
  const double memory =
      static_cast<double>(sysconf(_SC_PHYS_PAGES)) * static_cast<double>(sysconf(_SC_PAGESIZE));
#endif
  if (bytes <= memory) return;
  throw std::invalid_argument(std::to_string(count) + " " + groups + " need about " +
                              std::to_string(static_cast<std::int64_t>(bytes / 1e9) + 1) +
                              " GB, more than this machine has. Use fewer, or fewer genes.");
}

std::vector<InstructionSet> supported_instruction_sets() {
  std::vector<InstructionSet> sets{InstructionSet::baseline};
#if defined(__x86_64__)
#ifdef _WIN32
  const bool avx2 = IsProcessorFeaturePresent(PF_AVX2_INSTRUCTIONS_AVAILABLE);
  const bool avx512 = IsProcessorFeaturePresent(PF_AVX512F_INSTRUCTIONS_AVAILABLE);
#else
  const bool avx2 = __builtin_cpu_supports("avx2");
  const bool avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
                      __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl");
#endif
  if (avx2) sets.push_back(InstructionSet::avx2);
  if (avx512) sets.push_back(InstructionSet::avx512);
#endif
  return sets;
}

Runner::Runner(Execution execution) : execution_(std::move(execution)) {
  if (execution_.num_threads < 0 || execution_.num_threads > max_threads) {
    throw std::invalid_argument("The number of threads must be between 1 and " +
                                std::to_string(max_threads) + ", or 0 for all cores.");
  }
  if (execution_.num_threads == 0) execution_.num_threads = omp_get_max_threads();
  const auto sets = supported_instruction_sets();
  if (execution_.instruction_set == InstructionSet::best) execution_.instruction_set = sets.back();
  if (std::find(sets.begin(), sets.end(), execution_.instruction_set) == sets.end()) {
    throw std::invalid_argument("This processor lacks the requested instruction set.");
  }
  release_threads_before_fork();
}

void Runner::for_each(std::int64_t count,
                      const std::function<void(std::int64_t, int)>& body) const {
  if (count <= 1 || num_threads() == 1 || in_loop_.exchange(true)) {
    for (std::int64_t item = 0; item < count; ++item) {
      poll();
      body(item, 0);
    }
    return;
  }
  std::exception_ptr error;
  std::atomic<std::int64_t> next{0};
#pragma omp parallel num_threads(num_threads())
  {
    try {
      for (std::int64_t item = next++; item < count; item = next++) {
        poll();
        body(item, omp_get_thread_num());
      }
    } catch (...) {
      if (!failed_.exchange(true)) error = std::current_exception();
    }
  }
  in_loop_ = false;
  failed_ = false;
  if (error) std::rethrow_exception(error);
}

void Runner::claim_pages([[maybe_unused]] void* data, [[maybe_unused]] std::size_t bytes) const {
#ifdef __linux__
  constexpr std::size_t page = std::size_t{1} << 21U;
  constexpr int populate_write = 23;  // MADV_POPULATE_WRITE, which older C libraries do not name.
  if (std::align(page, page, data, bytes) == nullptr) return;
  madvise(data, bytes / page * page, MADV_HUGEPAGE);
  for_each(static_cast<std::int64_t>(bytes / page), [&](std::int64_t i, int) {
    madvise(static_cast<char*>(data) + i * page, page, populate_write);
  });
#endif
}

void Runner::poll() const {
  if (failed_.load(std::memory_order_relaxed)) throw Cancelled();
  if (!execution_.cancelled || std::this_thread::get_id() != caller_) return;
  const auto now = std::chrono::steady_clock::now();
  if (now < next_poll_) return;
  next_poll_ = now + poll_interval;
  if (execution_.cancelled()) throw Cancelled();
}

Execution Runner::nested() const {
  const auto cancelled = [this] {
    poll();
    return false;
  };
  return {in_loop_ ? 1 : num_threads(), instruction_set(), {}, cancelled};
}

void Runner::report(const std::string& stage, std::int64_t done, std::int64_t total) const {
  if (execution_.progress && std::this_thread::get_id() == caller_) {
    execution_.progress({stage, done, total});
  }
}

}  // namespace neurocensus
