#include "pipeline/engine/cpu/batch_runner.h"

#include <openssl/crypto.h>

#include <algorithm>

#include "common/prefetch.h"
#include "pipeline/engine/cpu/aes_gcm.h"
#include "pipeline/engine/trailer.h"

namespace warpseal::cpu {
namespace {

constexpr size_t kNonceBytes = 12;

uint8_t* bytes_of(Block& block) {
  return reinterpret_cast<uint8_t*>(&block);
}

template <class Item>
void sort_longest_first(std::vector<Item>& items) {
  const auto longer = [](const Item& a, const Item& b) { return a.text.size() > b.text.size(); };
  if (!std::is_sorted(items.begin(), items.end(), longer))
    std::sort(items.begin(), items.end(), longer);
}

bool note_outcome(const IMB_JOB* ended) {
  if (ended != nullptr && ended->status != IMB_STATUS_COMPLETED) {
    static_cast<JobResult*>(ended->user_data)->status = JobStatus::kNotDone;
  }
  return ended != nullptr;
}

}  // namespace

BatchRunner::BatchRunner(std::span<const Key> keys, bulk::Path path, size_t max_jobs)
    : keys_(keys), library_(path), routines_(bulk::routines(path)) {
  tasks_.reserve(max_jobs);
  seed_chains_.reserve(max_jobs);
  seal_pieces_.reserve(max_jobs * seal::kMaxBlocks);
}

void BatchRunner::run(std::span<const Job> jobs, std::span<JobResult> results) {
  for (size_t i = 0; i < jobs.size(); ++i) {
    i += run_aes_gcm(keys_, jobs.subspan(i), &results[i]);
    if (i == jobs.size()) break;
    if (i + 1 < jobs.size()) prefetch_to_write(jobs[i + 1].payload, jobs[i + 1].length);
    const Job& job = jobs[i];
    const Key& key = keys_[static_cast<size_t>(job.key)];
    const bool can_verify = key.suite != nullptr && key.suite->hmac != Hmac::kNone;
    if (!(job.operation == Operation::kVerify ? can_verify : key.can_crypt)) continue;

    Task task = begin(key, job, results[i]);
    if (key.suite->transform != Transform::kSeedGcm) {
      tasks_.push_back(task);
      continue;
    }
    run_seed_gcm(task);
    settle_icv(task);
    end(task);
  }
  if (tasks_.empty()) return;

  authenticate(false);
  crypt();
  authenticate(true);
  for (Task& task : tasks_) {
    if (task.key->suite->hmac == Hmac::kNone) settle_icv(task);
    end(task);
  }
  tasks_.clear();
}

inline BatchRunner::Task BatchRunner::begin(const Key& key, const Job& job, JobResult& result) {
  Task task{&key, &job, &result, job.length, {}, {}, {}};
  result.status = JobStatus::kDone;
  if (task.is_sealing()) {
    task.length = padded_length(job.length, key.suite->pad_to());
    write_trailer(job.payload, job.length, task.length, job.note);
  } else {
    std::memcpy(&task.found_icv, task.icv(), key.suite->icv_bytes());
  }
  task.inputs.fill(key, job);
  return task;
}

// Writes the ICV of a packet that is being sealed, and checks another's.
inline void BatchRunner::settle_icv(Task& task) {
  if (!task.is_sound()) return;
  const size_t bytes = task.key->suite->icv_bytes();
  if (task.is_sealing()) {
    std::memcpy(task.icv(), &task.right_icv, bytes);
  } else if (CRYPTO_memcmp(&task.found_icv, &task.right_icv, bytes) != 0) {
    task.result->status = JobStatus::kAuthFailed;
  }
}

inline void BatchRunner::end(const Task& task) {
  if (!task.is_sound() || task.job->operation == Operation::kVerify) return;
  if (task.is_sealing()) {
    task.result->length = static_cast<uint16_t>(task.length + task.key->suite->icv_bytes());
  } else {
    *task.result = read_trailer(task.job->payload, task.length);
  }
}

// The ESP header and IV before the text make one block. It stands in for the AAD while hashing and
// for the tag's mask while counting, so that each takes one call.
void BatchRunner::run_seed_gcm(Task& task) const {
  uint8_t* front = task.job->payload - sizeof(Block);
  const auto saved = load_native<Block>(front);
  const auto hash = [&](const void* data, size_t bytes) {
    IMB_GHASH(library_.get(), &task.key->gcm, data, bytes, &task.right_icv, sizeof(Block));
  };
  const auto hash_text = [&] {
    store_native(front, task.inputs.aad);
    hash(front, sizeof(Block) + task.length);
  };
  if (!task.is_sealing()) hash_text();
  store_native(front, Block{});
  routines_.seed_ctr(task.key->seed, task.inputs.counter(), {front, sizeof(Block) + task.length});
  const auto mask = load_native<Block>(front);
  if (task.is_sealing()) hash_text();
  store_native(front, saved);

  const Block lengths = swap_bytes(Block{0, 8 * task.key->aad_bytes(), 0, 8 * task.length});
  hash(&lengths, sizeof lengths);
  task.right_icv = task.right_icv ^ mask;
}

// Before the cipher for packets to be opened, so that a forgery costs no more; after it for others.
void BatchRunner::authenticate(bool sealing) {
  const auto is_due = [&](const Task& task) {
    return task.key->suite->hmac != Hmac::kNone && task.is_sealing() == sealing;
  };
  for (Task& task : tasks_) {
    if (is_due(task)) submit_hmac(task);
  }
  flush();
  for (Task& task : tasks_) {
    if (!is_due(task)) continue;
    if (!sealing) store_native(task.icv(), task.found_icv[0]);
    settle_icv(task);
  }
}

void BatchRunner::crypt() {
  for (Task& task : tasks_) {
    if (!task.is_sound() || task.job->operation == Operation::kVerify) continue;
    const Key& key = *task.key;
    if (const Transform transform = key.suite->transform; transform == Transform::kChaChaPoly) {
      submit_chacha_poly(task);
    } else if (transform == Transform::kPilsungCtr) {
      routines_.pilsung_ctr(key.pilsung, task.inputs.counter(), task.text());
    } else if (transform == Transform::kSeal) {
      for (uint32_t at = 0; at < task.length; at += seal::kBlockBytes) {
        const Bytes piece = task.text().subspan(at, std::min(seal::kBlockBytes, task.length - at));
        seal_pieces_.push_back(
            {&key.seal, piece, index_in_epoch(task.job->iv), at / seal::kBlockBytes});
      }
    } else if (transform != Transform::kSeedCbc) {
      submit_aes(task);
    } else if (task.is_sealing()) {
      seed_chains_.push_back({&key.seed, task.text()});
    } else {
      routines_.seed_cbc_decrypt({&key.seed, task.text()});
    }
  }
  flush();
  sort_longest_first(seed_chains_);
  routines_.seed_cbc_encrypt(seed_chains_);
  seed_chains_.clear();
  sort_longest_first(seal_pieces_);
  routines_.seal(seal_pieces_);
  seal_pieces_.clear();
}

void BatchRunner::submit_chacha_poly(Task& task) {
  IMB_JOB& job = next_library_job(task);
  job.cipher_mode = IMB_CIPHER_CHACHA20_POLY1305;
  job.hash_alg = IMB_AUTH_CHACHA20_POLY1305;
  job.enc_keys = job.dec_keys = task.key->chacha20.data();
  job.msg_len_to_hash_in_bytes = task.length;
  job.u.CHACHA20_POLY1305.aad = task.inputs.aad.data();
  job.u.CHACHA20_POLY1305.aad_len_in_bytes = task.key->aad_bytes();
  submit();
}

void BatchRunner::submit_aes(Task& task) {
  IMB_JOB& job = next_library_job(task);
  job.cipher_mode = IMB_CIPHER_CNTR;
  job.enc_keys = task.key->aes[0].data();
  job.dec_keys = task.key->aes[1].data();
  if (task.key->suite->is_cbc()) {
    job.cipher_mode = IMB_CIPHER_CBC;
    job.iv = task.job->payload - sizeof(Block);
    job.iv_len_in_bytes = sizeof(Block);
  }
  submit();
}

// RFC 4303 section 3.3.2.1: under ESN the sequence number's high half is hashed after the text.
void BatchRunner::submit_hmac(Task& task) {
  const Key& key = *task.key;
  const size_t front = kEspHeaderBytes + key.suite->iv_bytes;
  store_be32(task.icv(), static_cast<uint32_t>(task.job->sequence >> 32));
  IMB_JOB& job = next_library_job(task);
  job.hash_alg = key.suite->hmac == Hmac::kSha1 ? IMB_AUTH_HMAC_SHA_1 : IMB_AUTH_HMAC_SHA_256;
  job.src = task.job->payload - front;
  job.msg_len_to_hash_in_bytes = front + task.length + (key.esn ? 4 : 0);
  job.u.HMAC._hashed_auth_key_xor_ipad = reinterpret_cast<const uint8_t*>(key.hmac.inner.data());
  job.u.HMAC._hashed_auth_key_xor_opad = reinterpret_cast<const uint8_t*>(key.hmac.outer.data());
  submit();
}

// With neither a cipher nor a hash yet.
IMB_JOB& BatchRunner::next_library_job(Task& task) {
  IMB_JOB& job = *IMB_GET_NEXT_JOB(library_.get());
  job.cipher_mode = IMB_CIPHER_NULL;
  job.hash_alg = IMB_AUTH_NULL;
  job.cipher_direction = task.is_sealing() ? IMB_DIR_ENCRYPT : IMB_DIR_DECRYPT;
  job.chain_order = task.is_sealing() ? IMB_ORDER_CIPHER_HASH : IMB_ORDER_HASH_CIPHER;
  job.src = job.dst = task.job->payload;
  job.cipher_start_src_offset_in_bytes = job.hash_start_src_offset_in_bytes = 0;
  job.msg_len_to_cipher_in_bytes = task.length;
  job.key_len_in_bytes = task.key->suite->cipher_key_bytes;
  job.iv = task.inputs.nonce.data();
  job.iv_len_in_bytes = kNonceBytes;
  job.auth_tag_output = bytes_of(task.right_icv);
  job.auth_tag_output_len_in_bytes = task.key->suite->icv_bytes();
  job.user_data = task.result;
  return job;
}

void BatchRunner::submit() {
  if (!note_outcome(IMB_SUBMIT_JOB(library_.get()))) return;
  while (note_outcome(IMB_GET_COMPLETED_JOB(library_.get()))) {
  }
}

void BatchRunner::flush() {
  while (note_outcome(IMB_FLUSH_JOB(library_.get()))) {
  }
}

}  // namespace warpseal::cpu
