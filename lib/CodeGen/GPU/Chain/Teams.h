//===- Teams.h - An entry's code in a block of another size -----*- C++ -*-===//
//
// A block divides into teams, each with the threads and the shared memory of
// one block of a kernel's own launch. A *tile* is the work of such a block.
//
//===----------------------------------------------------------------------===//

#ifndef VTC_LIB_CODEGEN_GPU_CHAIN_TEAMS_H
#define VTC_LIB_CODEGEN_GPU_CHAIN_TEAMS_H

#include "../Schedule.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"

namespace vtc::codegen {

/// The most threads that can each have all 255 registers, as some schedules
/// need to.
constexpr int64_t kChainThreads = 256;

struct Teams {
  /// As many as a block of a chain holds.
  static Teams get(vtensor::StageAttr stage, const GPUTarget &target);
  bool operator==(const Teams &) const = default;

  /// Has the ops of `body` see a team where they saw a block, and `tile` for
  /// its number.
  void confine(mlir::Block &body, mlir::Value tile) const;

  /// In a block.
  int64_t count;
  /// Of each.
  int64_t threads, sharedBytes;
};

/// Such an entry gives its warps roles, and cannot run as a team.
bool hasOwnBarriers(mlir::gpu::GPUFuncOp entry);

/// Has the code that uses `state` find its counters from `counters` on.
void redirectCounters(mlir::Value state, mlir::Value counters);

} // namespace vtc::codegen

#endif // VTC_LIB_CODEGEN_GPU_CHAIN_TEAMS_H
