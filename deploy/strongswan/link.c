// SPDX-License-Identifier: GPL-2.0-or-later
#include "link.h"

#include <daemon.h>
#include <errno.h>
#include <malloc.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <threading/mutex.h>
#include <threading/thread.h>
#include <unistd.h>

enum {
  PROTOCOL_VERSION = 1,
  MAX_MESSAGE_BYTES = 65536,
  MAX_ANSWER_BYTES = 1 << 20,  // for a page of connections
  PATIENCE_SECONDS = 10,
};

typedef struct {
  int fd;
  size_t filled;
  char unread[MAX_ANSWER_BYTES];
} channel_t;

static struct {
  mutex_t* mutex;  // for all but reading events
  struct sockaddr_un address;
  channel_t requests;
  channel_t events;
  bool has_complained;
} the_link;

static void disconnect(channel_t* channel) {
  if (channel->fd >= 0) close(channel->fd);
  channel->fd = -1;
  memwipe(channel->unread, channel->filled);
  channel->filled = 0;
}

// Messages hold keys, which jansson copies as it parses and prints.
static void wipe_and_free(void* memory) {
  memwipe(memory, malloc_usable_size(memory));
  free(memory);
}

static bool send_all(int fd, const char* bytes, size_t size) {
  while (size > 0) {
    const ssize_t sent = send(fd, bytes, size, MSG_NOSIGNAL);
    if (sent < 0 && errno != EINTR) return FALSE;
    bytes += max(sent, 0);
    size -= max(sent, 0);
  }
  return TRUE;
}

// NULL if it is too long.
static char* as_line(const char* op, json_t* fields, size_t* size) {
  json_object_set_new(fields, "version", json_integer(PROTOCOL_VERSION));
  json_object_set_new(fields, "op", json_string(op));
  *size = json_dumpb(fields, NULL, 0, JSON_COMPACT) + 1;
  char* line = *size <= MAX_MESSAGE_BYTES ? malloc(*size) : NULL;
  if (line != NULL) {
    json_dumpb(fields, line, *size, JSON_COMPACT);
    line[*size - 1] = '\n';
  }
  json_decref(fields);
  return line;
}

static json_t* receive(channel_t* from, bool may_be_cancelled) {
  char* end = NULL;
  while ((end = memchr(from->unread, '\n', from->filled)) == NULL) {
    const bool before = thread_cancelability(may_be_cancelled);
    const ssize_t got =
        read(from->fd, from->unread + from->filled, sizeof from->unread - from->filled);
    const int error = errno;
    thread_cancelability(before);
    if (got == 0 || (got < 0 && error != EINTR && !(error == EAGAIN && may_be_cancelled)))
      return NULL;
    from->filled += max(got, 0);
  }
  const size_t taken = end + 1 - from->unread;
  json_t* message = json_loadb(from->unread, taken, JSON_ALLOW_NUL, NULL);
  from->filled -= taken;
  memmove(from->unread, end + 1, from->filled);
  memwipe(from->unread + from->filled, taken);
  return message;
}

static json_t* exchange(channel_t* channel, char* line, size_t size) {
  const bool sent = send_all(channel->fd, line, size);
  memwipe(line, size);
  return sent ? receive(channel, FALSE) : NULL;
}

static const char* complaint_in(json_t* answer) {
  const char* message = json_string_value(json_object_get(answer, "message"));
  return message != NULL ? message : "no answer";
}

static bool greet(channel_t* channel, const char* wish) {
  const struct timeval patience = {.tv_sec = PATIENCE_SECONDS};
  channel->fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
  setsockopt(channel->fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
  setsockopt(channel->fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
  const bool connected =
      connect(channel->fd, (struct sockaddr*)&the_link.address, sizeof the_link.address) == 0;
  json_t* answer = NULL;
  if (connected) {
    size_t size = 0;
    char* line = as_line("hello", json_pack("{sb}", wish, TRUE), &size);
    answer = line != NULL ? exchange(channel, line, size) : NULL;
    free(line);
  }
  const bool is_welcome = json_is_true(json_object_get(answer, "ok"));
  if (!is_welcome && !the_link.has_complained) {
    DBG1(DBG_KNL, "cannot reach warpseald at %s: %s; waiting for it", the_link.address.sun_path,
         connected ? complaint_in(answer) : strerror_safe(errno));
  }
  the_link.has_complained = !is_welcome;
  const json_t* interfaces = json_object_get(answer, "host_interfaces");
  for (size_t i = 0; channel == &the_link.requests && i < json_array_size(interfaces); ++i) {
    const char* interface = json_string_value(json_array_get(interfaces, i));
    if (interface != NULL && (!charon->kernel->is_interface_usable(charon->kernel, interface) ||
                              charon->kernel->all_interfaces_usable(charon->kernel))) {
      DBG0(DBG_KNL, "add %s to charon.interfaces_use; it is a host interface of warpseald",
           interface);
    }
  }
  json_decref(answer);
  return is_welcome;
}

static bool connect_locked(void) {
  if (the_link.requests.fd >= 0) return TRUE;
  if (greet(&the_link.events, "subscribe") && greet(&the_link.requests, "own")) {
    DBG1(DBG_KNL, "connected to warpseald at %s", the_link.address.sun_path);
    return TRUE;
  }
  disconnect(&the_link.events);
  disconnect(&the_link.requests);
  return FALSE;
}

void link_open(const char* path) {
  json_set_alloc_funcs(malloc, wipe_and_free);
  the_link.mutex = mutex_create(MUTEX_TYPE_DEFAULT);
  the_link.address.sun_family = AF_UNIX;
  (void)snprintf(the_link.address.sun_path, sizeof the_link.address.sun_path, "%s", path);
  the_link.requests.fd = the_link.events.fd = -1;
}

void link_close(void) {
  disconnect(&the_link.events);
  disconnect(&the_link.requests);
  the_link.mutex->destroy(the_link.mutex);
}

bool link_connect(void) {
  the_link.mutex->lock(the_link.mutex);
  const bool connected = connect_locked();
  the_link.mutex->unlock(the_link.mutex);
  return connected;
}

json_t* link_next_event(void) {
  json_t* event = receive(&the_link.events, TRUE);
  if (event != NULL) return event;
  DBG1(DBG_KNL, "lost the connection to warpseald");
  the_link.mutex->lock(the_link.mutex);
  disconnect(&the_link.events);
  disconnect(&the_link.requests);
  the_link.mutex->unlock(the_link.mutex);
  return NULL;
}

static json_t* ask(char* line, size_t size) {
  the_link.mutex->lock(the_link.mutex);
  const bool connected = connect_locked();
  json_t* answer = connected ? exchange(&the_link.requests, line, size) : NULL;
  // A late answer would be taken for the next one's. The thread that reads events cleans up.
  if (connected && answer == NULL) {
    shutdown(the_link.requests.fd, SHUT_RDWR);
    shutdown(the_link.events.fd, SHUT_RDWR);
  }
  the_link.mutex->unlock(the_link.mutex);
  return answer;
}

status_t link_request(const char* op, json_t* fields, json_t** answer) {
  size_t size = 0;
  char* line = fields != NULL ? as_line(op, fields, &size) : NULL;
  if (line == NULL) {
    DBG1(DBG_KNL, "cannot put %s into one message for warpseald", op);
    return FAILED;
  }
  json_t* reply = ask(line, size);
  memwipe(line, size);
  free(line);

  status_t status = SUCCESS;
  if (!json_is_true(json_object_get(reply, "ok"))) {
    const char* error = json_string_value(json_object_get(reply, "error"));
    status = streq(error, "not_found") ? NOT_FOUND : FAILED;
    // SAs that have expired are still asked about, and deleted.
    const bool is_usual = status == NOT_FOUND && (strpfx(op, "query") || strpfx(op, "delete"));
    if (!is_usual) DBG1(DBG_KNL, "warpseald refused %s: %s", op, complaint_in(reply));
  } else if (answer != NULL) {
    *answer = json_incref(reply);
  }
  json_decref(reply);
  return status;
}
