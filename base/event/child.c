#include "base/event/child.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/buf.h"
#include "base/event/loop.h"

enum { WHY_MAX = 256, REAPER_STACK = 256 * 1024 };

struct child {
    pid_t pid; /* 0 if it never started, or has been reaped */
    bool outlives_cancel;
    int pipe; /* from its stdout, or -1 */
    struct buf output;
    struct event *exited, *readable;
    struct timer timer; /* the timeout, or the report of a failed start */
    char why[WHY_MAX];
    child_done *done;
    void *arg;
};

static void *reap(void *arg)
{
    pid_t *pid = arg;

    while (waitpid(*pid, NULL, 0) < 0 && errno == EINTR)
        continue;
    free(pid);
    return NULL;
}

/* On a thread, as a browser may run for days and must not keep the loop alive. */
static void reap_later(pid_t pid)
{
    pid_t *arg = xmalloc(sizeof *arg);
    pthread_attr_t attributes;
    pthread_t thread;

    *arg = pid;
    pthread_attr_init(&attributes);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    pthread_attr_setstacksize(&attributes, REAPER_STACK);
    if (pthread_create(&thread, &attributes, reap, arg) != 0)
        free(arg);
    pthread_attr_destroy(&attributes);
}

static void close_pipe(struct child *child)
{
    if (child->readable != NULL)
        event_free(child->readable);
    if (child->pipe >= 0)
        close(child->pipe);
    child->readable = NULL;
    child->pipe = -1;
}

static void release(struct child *child, bool kill_it)
{
    if (child->pid != 0) {
        if (kill_it)
            kill(-child->pid, SIGKILL);
        reap_later(child->pid);
    }
    close_pipe(child);
    event_free(child->exited);
    timer_stop(&child->timer);
    buf_free(&child->output);
    free(child);
}

static void finish(struct child *child)
{
    SCOPED char *why = child->why[0] != '\0' ? xstrdup(child->why) : NULL;
    SCOPED_BUF output = buf_move(&child->output);
    child_done *done = child->done;
    void *arg = child->arg;

    release(child, true);
    done(&(struct child_result){why, {buf_text(&output), output.len}}, arg);
}

/* Takes what is waiting. False if that passes the ceiling. */
static bool drain(struct child *child)
{
    char block[4096];
    ssize_t got = -1;

    while (child->pipe >= 0 && !child->output.failed &&
           (got = read(child->pipe, block, sizeof block)) > 0)
        buf_add(&child->output, (struct span){block, (size_t)got});
    explicit_bzero(block, sizeof block);
    if (got == 0)
        close_pipe(child);
    if (child->output.failed)
        snprintf(child->why, WHY_MAX, "printed more than %zu bytes", child->output.limit);
    return !child->output.failed;
}

static void on_readable(evutil_socket_t fd, short what, void *arg)
{
    (void)fd;
    (void)what;
    if (!drain(arg))
        finish(arg);
}

/* Its exit ends the wait, not the end of its output: an agent that it starts may keep the pipe. */
static void on_sigchld(evutil_socket_t signal_number, short what, void *arg)
{
    struct child *child = arg;
    int status = 0;

    (void)signal_number;
    (void)what;
    if (child->pid == 0 || waitpid(child->pid, &status, WNOHANG) != child->pid)
        return;
    child->pid = 0;
    if (WIFSIGNALED(status))
        snprintf(child->why, WHY_MAX, "was killed by signal %d", WTERMSIG(status));
    else if (WEXITSTATUS(status) != 0)
        snprintf(child->why, WHY_MAX, "exited with status %d", WEXITSTATUS(status));
    drain(child);
    finish(child);
}

static void on_timer(void *arg)
{
    struct child *child = arg;

    if (child->pid != 0)
        snprintf(child->why, WHY_MAX, "did not finish in time");
    finish(child);
}

/* Returns 0 or an errno value. `out` becomes its stdout, unless it is -1. */
static int spawn(pid_t *pid, const struct child_options *options, int out)
{
    posix_spawn_file_actions_t files;
    posix_spawnattr_t attributes;
    sigset_t signals;

    posix_spawn_file_actions_init(&files);
    if (out >= 0)
        posix_spawn_file_actions_adddup2(&files, out, STDOUT_FILENO);
    else
        posix_spawn_file_actions_addopen(&files, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
    posix_spawn_file_actions_addopen(&files, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
    posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_addclosefrom_np(&files, STDERR_FILENO + 1);

    posix_spawnattr_init(&attributes);
    sigfillset(&signals);
    posix_spawnattr_setsigdefault(&attributes, &signals);
    sigemptyset(&signals);
    posix_spawnattr_setsigmask(&attributes, &signals);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETSIGMASK |
                                              POSIX_SPAWN_SETPGROUP);

    int result = posix_spawnp(pid, options->argv[0], &files, &attributes,
                              (char *const *)options->argv, environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&files);
    return result;
}

static int spawn_with_pipe(struct child *child, const struct child_options *options)
{
    int ends[2];

    if (pipe2(ends, O_CLOEXEC) != 0)
        return errno;
    child->pipe = ends[0];
    evutil_make_socket_nonblocking(child->pipe); /* our end alone */

    int result = spawn(&child->pid, options, ends[1]);
    close(ends[1]);
    child->readable = event_new(loop_base(), child->pipe, EV_READ | EV_PERSIST, on_readable, child);
    event_add(child->readable, NULL);
    return result;
}

struct child *child_start(const struct child_options *options, child_done *done, void *arg)
{
    struct child *child = xmalloc(sizeof *child);

    *child = (struct child){
        .outlives_cancel = options->outlives_cancel,
        .pipe = -1,
        .output = buf_with_limit(options->output_max),
        .exited = evsignal_new(loop_base(), SIGCHLD, on_sigchld, child),
        .done = done,
        .arg = arg,
    };
    event_add(child->exited, NULL); /* first, or a quick exit would be missed */

    int result =
        options->output_max > 0 ? spawn_with_pipe(child, options) : spawn(&child->pid, options, -1);
    if (result != 0) {
        child->pid = 0;
        snprintf(child->why, WHY_MAX, "could not be started (%s)", strerror(result));
        timer_start(&child->timer, 0, on_timer, child);
    } else if (options->timeout_ms > 0) {
        timer_start(&child->timer, options->timeout_ms, on_timer, child);
    }
    return child;
}

void child_cancel(struct child *child)
{
    if (child != NULL)
        release(child, !child->outlives_cancel);
}
