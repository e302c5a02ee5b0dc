//===- Host.h - The processor that the process runs on ----------*- C++ -*-===//

#ifndef VTC_RUNTIME_HOST_H
#define VTC_RUNTIME_HOST_H

#include "VTC/Runtime/Status.h"

#include <cstdint>
#include <span>
#include <vector>

namespace vtc::runtime {

/// What native code needs of a processor.
struct CPURequirements {
  /// Reads them from the bytes of a shared object, without loading it.
  static Result<CPURequirements> read(std::span<const uint8_t> code);

  /// Fails with a message that names all that the host lacks.
  Status checkHost() const;

  /// As in "x86-64 with avx, avx2".
  std::string str() const;

  /// "x86-64" or "AArch64".
  std::string architecture;
  /// By LLVM's names.
  std::vector<std::string> features;
};

/// The cores that the process can keep busy: those of its affinity mask, or
/// fewer under a container's quota.
unsigned countUsableCores();

/// Moves the calling thread to a core of its affinity mask that is not one of
/// `taken`, if there is any. The mask ends up as it was.
void leaveCores(std::span<const int> taken);

/// The cores that the strictest CPU quota on the process amounts to, among its
/// control groups of either version and their ancestors. `root` is put before
/// every path.
std::optional<double> findCoreQuota(const std::string &root = "");

} // namespace vtc::runtime

#endif // VTC_RUNTIME_HOST_H
