#ifndef STEPSCOPE_STEPS_DISCOVERY_POLICY_H_
#define STEPSCOPE_STEPS_DISCOVERY_POLICY_H_

#include <cstddef>
#include <cstdint>

#include "base/clock.h"

namespace stepscope {

// The thresholds by which steps are discovered, each with its reason. docs/design.md shows them at
// work.
struct Policy {
  // What can be a step.

  // A landmark's hit costs up to 6 us, which is 0.3% of this.
  static constexpr int64_t kShortestManagedPassNs = 2 * kMillisecond;
  // A native loop may need a uprobe, which costs two or three times as much.
  static constexpr int64_t kShortestNativePassNs = 5 * kMillisecond;
  // A loop that has been chosen is dropped at this share of the above. The gap keeps one near the
  // limit from coming and going.
  static constexpr int64_t kRunawayDivisor = 4;
  // Three passes tell a loop from two attempts. Long ones are not kept waiting for the third.
  static constexpr int64_t kFewestPasses = 3;
  static constexpr int64_t kLongPassNs = kSecond;
  // Loops that set a job up are mostly over by then. Libraries have more of those.
  static constexpr int64_t kShortestOwnLoopNs = 300 * kMillisecond;
  static constexpr int64_t kShortestOtherLoopNs = kSecond;
  // Of its thread's time, for a loop that no other is around.
  static constexpr double kChosenShare = 0.5;

  // Which of two nested loops it is.

  // An epoch has more batches than this. A step has fewer phases or micro-batches, as a rule.
  static constexpr double kFewestInnerPasses = 10;
  // Batches run in every epoch. Validation inside a loop of steps runs in few of them, however
  // long it takes.
  static constexpr int64_t kFewestPassesForARareVisit = 4;
  // Batches take over 40% of an epoch even beside validation and a checkpoint. A model's layers
  // take a third of a training step, since the backward pass is not in their loop.
  static constexpr double kDividingShare = 0.4;
  static constexpr double kForeignDividingShare = 0.6;
  // Once it has been chosen, a loop is not given up for a share near the limit.
  static constexpr double kKeptDividingShare = 0.15;
  // A loop in another package's code is only a part of the pass around it, up to this length.
  static constexpr int64_t kLongestPassOverForeignLoopNs = 8 * kSecond;
  // After this long without a pass, any loop within will do. Events are not held for much longer.
  static constexpr int64_t kLongestPassOverAnyLoopNs = 15 * kSecond;
  // How long a loop waits to learn the pace of one in it.
  static constexpr int64_t kInnerPatienceNs = 2 * kSecond;

  // Polling.

  // Of a loop's time: in one sleep, and on the CPU.
  static constexpr double kPollingSleepShare = 0.9;
  static constexpr double kPollingCpuShare = 0.05;
  // A library's loop that sleeps in each pass, and calls none of the job's code, polls with more.
  static constexpr double kLibraryPollingCpuShare = 0.2;

  // Which thread drives the work.

  // A thread that uses this much of a CPU is at work. Loggers and monitors use far less.
  static constexpr double kBusyShare = 0.1;
  // A loop has stopped if it has not moved for this long, and twice its pass.
  static constexpr int64_t kRecentNs = 2 * kSecond;
  // How long a helper's loop waits for a thread ahead of it that is at work, as in imports.
  static constexpr int64_t kHelpersPatienceNs = 8 * kSecond;
  // A thread whose code has named a step this lately is left alone.
  static constexpr int64_t kNamingNs = 30 * kSecond;
  // A program that has been started this often is a build's tool, and its loops are not the job's.
  static constexpr size_t kLaunchesOfATool = 3;
  // One that is started beside others must spend this long, and nearly all its life, in one loop.
  static constexpr int64_t kToolsPatienceNs = 2 * kSecond;
  static constexpr double kToolsShare = 0.8;

  // Counting by samples alone. A loop that is faster than the samples seems to come round at
  // random, so it must do so often, evenly, and with several samples in each pass.

  // A turn is even within this share of the usual interval, or within this many samples of it.
  static constexpr double kEvenShare = 0.3;
  static constexpr double kEvenSamples = 0.9;
  // An even turn scores one, and any other loses the penalty. Chance reaches this score for fewer
  // than one loop in a hundred.
  static constexpr int kUnevenPenalty = 2;
  static constexpr int kEvenScore = 8;
  static constexpr int kWidestScore = 40;
  static constexpr double kFewestSamplesInAPass = 2.5;
  // A steady loop that never waits can beat against the timer: with passes of 8 ms and samples
  // every 10 ms, it seems to come round evenly every 40 ms. A beat of this many samples would need
  // its pace to hold within about 1%.
  static constexpr double kLongestBeatSamples = 25;
  // A pass can hide in a gap of this share of the usual one.
  static constexpr double kHidingShare = 0.8;
  // A stretch that spends this many usual passes in the usual places may be two.
  static constexpr double kMergedPasses = 1.75;

  // Landmarks.

  // Two hits this close, by CPU time, are one pass's: a loop's last test and its next run's first,
  // or native code that calls the same function again.
  static constexpr int64_t kRepeatNs = 200 * kMicrosecond;
  // A landmark must come before any sample of its pass. One that is a millisecond late fails that
  // in every tenth pass at the default rate.
  static constexpr int64_t kFewestEarlyHits = 3;
  static constexpr int64_t kEarlyHitsForAMiss = 16;
  // A trial ends after this many passes, or after this long and as many passes.
  static constexpr int64_t kPassesOfATrial = 6;
  static constexpr int64_t kLongestTrialNs = 10 * kSecond;
  // Two samples at the default rate. Most loops within a step are over sooner.
  static constexpr int64_t kShortestTriedLoopNs = 15 * kMillisecond;
  static constexpr double kTriedShare = 0.25;
  // One of a thread's four registers is left for others.
  static constexpr size_t kProbesOfThread = 3;
  // Doubles with each failure.
  static constexpr int64_t kFirstRetryNs = 2 * kSecond;
  static constexpr int64_t kLatestRetryNs = 120 * kSecond;

  // Holding events back, since an exported step never changes.

  static constexpr int64_t kShortestHoldNs = kSecond;
  static constexpr int64_t kLongestHoldNs = 20 * kSecond;
  // A loop that is not seen for this long is forgotten, and loses its landmark.
  static constexpr int64_t kForgottenAfterNs = 60 * kSecond;
  // Such as training, validation and a test.
  static constexpr size_t kMaxLoopsAtOnce = 3;
};

}  // namespace stepscope

#endif  // STEPSCOPE_STEPS_DISCOVERY_POLICY_H_
