FROM tiffin.test/debian:1
WORKDIR /app
RUN printf "b\\na\\n" >words
