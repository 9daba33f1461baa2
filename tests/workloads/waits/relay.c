/* relay tcp|unix|pipe: "front" asks "middle", which asks "back", which sleeps before it answers.
   With sockets, front waits in epoll and middle in poll. It prints the address of back. */
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../burn.h"

#define REQUESTS 30

typedef struct { int in, out; } End;

static int is_pipe;
static char byte;

static void check(int is_good) {
    if (!is_good) perror("relay"), exit(1);
}

/* The client's end, and then the server's. */
static void join(const char *kind, const char *name, End ends[2]) {
    if (is_pipe) {
        int ask[2], answer[2];
        check(!pipe(ask) && !pipe(answer));
        ends[0] = (End){answer[0], ask[1]}, ends[1] = (End){ask[0], answer[1]};
        return;
    }
    union { struct sockaddr any; struct sockaddr_in in; struct sockaddr_un un; } address = {0};
    int is_tcp = !strcmp(kind, "tcp"), family = is_tcp ? AF_INET : AF_UNIX;
    socklen_t length = is_tcp ? sizeof address.in : sizeof address.un;
    address.any.sa_family = family;
    if (is_tcp) address.in.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    else strcpy(address.un.sun_path, name);
    int listener = socket(family, SOCK_STREAM, 0), client = socket(family, SOCK_STREAM, 0);
    check(!bind(listener, &address.any, length) && !listen(listener, 1));
    check(!getsockname(listener, &address.any, &length) && !connect(client, &address.any, length));
    int server = accept(listener, NULL, NULL);
    ends[0] = (End){client, client}, ends[1] = (End){server, server};
    if (!strcmp(name, "back")) is_tcp ? printf("127.0.0.1:%d\n", ntohs(address.in.sin_port)) : puts(name);
    fflush(stdout);
}

NAMED void next_request(End client) { check(read(client.in, &byte, 1) == 1); NO_TAIL_CALL(); }
NAMED void answer(End client) { check(write(client.out, &byte, 1) == 1); NO_TAIL_CALL(); }
NAMED void compute(void) { usleep(20000); NO_TAIL_CALL(); }

NAMED void ask_back(End server) {
    check(write(server.out, &byte, 1) == 1);
    if (!is_pipe) poll(&(struct pollfd){server.in, POLLIN}, 1, -1);
    check(read(server.in, &byte, 1) == 1);
    NO_TAIL_CALL();
}

NAMED void ask_middle(End server, int epoll) {
    struct epoll_event event;
    check(write(server.out, &byte, 1) == 1);
    if (!is_pipe) epoll_wait(epoll, &event, 1, -1);
    check(read(server.in, &byte, 1) == 1);
    NO_TAIL_CALL();
}

/* Runs this program again under a name, which only an exec gives to a process. */
static void become(const char *self, const char *name, const char *kind, End client, End server) {
    char ends[64];
    sprintf(ends, "%d %d %d %d", client.in, client.out, server.in, server.out);
    sprintf(ends + 32, "./%s.exe", name);
    if (fork()) return;
    check(!symlink(self, ends + 32));
    execl(ends + 32, name, kind, ends, NULL);
    check(0);
}

int main(int argc, char **argv) {
    is_pipe = !strcmp(argv[1], "pipe");
    if (argc == 2) {
        End middle[2], back[2];
        join(argv[1], "middle", middle), join(argv[1], "back", back);
        char *self = realpath(argv[0], NULL);
        become(self, "back", argv[1], back[1], back[1]);
        become(self, "middle", argv[1], middle[1], back[0]);
        become(self, "front", argv[1], middle[0], middle[0]);
        for (int status; wait(&status) > 0;) check(!status);
        return 0;
    }
    End client, server;
    sscanf(argv[2], "%d %d %d %d", &client.in, &client.out, &server.in, &server.out);
    int epoll = epoll_create1(0);
    epoll_ctl(epoll, EPOLL_CTL_ADD, server.in, &(struct epoll_event){EPOLLIN});
    for (int i = 0; i < REQUESTS; i++) {
        if (argv[0][0] == 'f') {
            ask_middle(server, epoll);
            continue;
        }
        next_request(client);
        argv[0][0] == 'm' ? ask_back(server) : compute();
        answer(client);
    }
}
