//===- Claims.h - Tasks that share items as they go -------------*- C++ -*-===//

#ifndef VTC_LIB_CODEGEN_CPU_CLAIMS_H
#define VTC_LIB_CODEGEN_CPU_CLAIMS_H

#include "Schedule.h"

namespace vtc::cpu {

/// For groups of small items that need one costly preparation. With a task for
/// each group, threads would wait for the last; with one for each item, they
/// would keep preparing. So a group has a few tasks, which claim its items from
/// a counter. Mostly the first gets all, and the others end at once.
class Claims {
public:
  /// Adds the stage that resets the counters.
  Claims(KernelBuilder &kernel, const Expr &numGroups);

  /// Runs `body` on those of the `count` items of `group` that this task gets,
  /// and `prepare` before the first.
  void forEach(Stage &stage, const Expr &group, const Expr &count,
               function_ref<void()> prepare,
               function_ref<void(Expr)> body) const;

private:
  mlir::Value getCounter(Stage &stage, const Expr &group) const;

  Expr offsetBytes;
};

} // namespace vtc::cpu

#endif // VTC_LIB_CODEGEN_CPU_CLAIMS_H
